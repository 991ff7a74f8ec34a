"""The version of Troth."""

VERSION = "0.2.0"

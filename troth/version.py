"""Troth's version. Both distributions, `troth` and `troth-light`, are built with it."""

VERSION = "0.2.0"

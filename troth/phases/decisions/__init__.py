"""The phases that run no code: `signoff`, `gate` and `calibrate`. The plan walker itself waits for a sign-off."""

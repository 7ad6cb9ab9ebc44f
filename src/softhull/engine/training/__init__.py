"""The `Trainer`, and all that lies between checked data and a `Model`."""

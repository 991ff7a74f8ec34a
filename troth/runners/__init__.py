"""The referee, its confined workers, and the model. Only this package imports torch, and only when it must."""

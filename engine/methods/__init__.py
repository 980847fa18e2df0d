"""The built-in methods. They use the interface in `engine.method`, as anyone's do."""

"""The built-in methods. They reach the engine through entry points, as anyone's can."""

"""Authentication. An `AuthBackend` identifies the user, and `AuthMiddleware` enforces the rules."""

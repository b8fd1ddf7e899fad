"""The session, its stop conditions and the strategies."""

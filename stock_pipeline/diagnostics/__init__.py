"""Read-only tools for onboarding providers and investigating unresolved stock."""

"""Running jobs without a daemon, for the command line, and starting the development server."""

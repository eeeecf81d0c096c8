"""Helpers, replicas and plugins that several test modules share."""

"""From a config to the settings and the fingerprint of every job."""

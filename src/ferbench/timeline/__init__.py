"""Expression timelines: a long recording is streamed and classified window by window."""

"""The HTML pages ``report.html`` and ``faces.html``."""

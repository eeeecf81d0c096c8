"""Result tables, figures and HTML pages."""

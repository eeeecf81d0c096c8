"""Result tables of a study, as TSV, Markdown and LaTeX."""

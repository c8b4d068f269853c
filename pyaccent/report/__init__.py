"""Result tables, plots and reports of finished experiments, and summaries of files."""

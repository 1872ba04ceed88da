"""What people read: terminal summaries, plots and HTML pages."""

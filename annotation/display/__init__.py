"""Pure functions from data to HTML and to Plotly figures, for pages, reports and notebooks."""

"""Pages and routes. A page lays out components and calls one function for each event."""

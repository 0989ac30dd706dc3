"""Plain HTTP: who is calling, and the routes that are not Gradio events."""

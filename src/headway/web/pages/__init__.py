"""The dashboard's pages. Each is whole HTML, which the browser fetches again to stay live."""

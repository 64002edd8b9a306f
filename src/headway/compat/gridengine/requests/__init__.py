"""From Grid Engine's options to native jobs and changes."""

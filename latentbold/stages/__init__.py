"""One function a step: read inputs, call the science, write outputs, skip what is current."""

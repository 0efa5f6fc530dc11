"""The one place that states the version. The build reads it too."""

VERSION = "0.1.0"

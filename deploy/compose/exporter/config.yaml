# The config for a real tenant; the demo ignores it. If empty, every shared workspace is monitored.
# Copy what you need from config/example.yaml, then: docker compose kill --signal HUP exporter

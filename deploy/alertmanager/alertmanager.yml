# An example that needs no secrets. Alerts appear in the Alertmanager UI, and no notification is sent
# until a receiver below is configured. The rules suppress secondary alerts, so there are no inhibit rules.
templates:
  - "*.tmpl"

route:
  receiver: tickets
  # Alerts of one name for several pipelines of a workspace are grouped into one notification.
  group_by: [alertname, workspace, capacity_id]
  group_wait: 2m
  group_interval: 15m
  repeat_interval: 4d
  routes:
    - matchers: ['severity="critical"']
      receiver: pager
      group_by: [alertname, workspace, pipeline, deadline]
      group_wait: 30s
      group_interval: 5m
      repeat_interval: 4h
      routes:
        # An exporter outage sends one notification per team, for any number of deadlines.
        - matchers: ['alertname="FabricDeadlineBlind"']
          group_by: [alertname]
          routes:
            # A workspace's `labels` in the exporter's config are added to its alerts.
            - &finance
              matchers: ['team="finance"']
              receiver: finance-pager
        - *finance
    - matchers: ['severity="info"']
      receiver: nobody

receivers:
  - name: pager
    # pagerduty_configs:
    #   - routing_key_file: /run/secrets/pagerduty
    #     description: '{{ template "fabric.title" . }}'
    #     details: {message: '{{ template "fabric.text" . }}'}
  - name: finance-pager
    # webhook_configs:
    #   - url: https://pager.example.com/finance
  - name: tickets
    # slack_configs:
    #   - api_url_file: /run/secrets/slack
    #     send_resolved: true
    #     title: '{{ template "fabric.title" . }}'
    #     text: '{{ template "fabric.text" . }}'
  - name: nobody

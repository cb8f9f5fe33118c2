# For `promtool test rules`, of the rules in the monitor's chart.
rule_files: [../charts/evenkeel-monitor/alerts.yaml]
tests:
  - name: a webhook that is down
    interval: 1m
    input_series:
      - series: 'evenkeel_webhook_failed_layer{webhook="down", layer="tls"}'
        values: 1x5
      - series: 'evenkeel_webhook_failed_layer{webhook="up", layer="tls"}'
        values: 0x5
    promql_expr_test:
      - eval_time: 3m
        expr: &firing count by (alertname, webhook, pod, job, target) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="WebhookDown", webhook="down"}', value: 1}
  - name: certificates
    interval: 5m
    input_series:
      - series: 'evenkeel_monitor_blind_spots'
        values: 0x240
      - series: 'evenkeel_webhook_certificate_expiry_timestamp_seconds{webhook="forgotten"}'
        values: 259200x240
      - series: 'evenkeel_webhook_certificate_expiry_timestamp_seconds{webhook="daily"}'
        values: 86400+300x240
      - series: 'evenkeel_webhook_certificate_expiry_timestamp_seconds{webhook="lasting"}'
        values: 31536000x240
    promql_expr_test:
      - eval_time: 19h
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WebhookCertificateExpiring", webhook="forgotten"}', value: 1}
  - name: a monitor that is blind
    interval: 1m
    input_series:
      - series: 'evenkeel_monitor_blind_spots{pod="blind"}'
        values: 1x20
      - series: 'evenkeel_monitor_blind_spots{pod="seeing"}'
        values: 0x20
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WebhookMonitorBlind", pod="blind"}', value: 1}

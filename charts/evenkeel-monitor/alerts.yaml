groups:
  - name: evenkeel-monitor
    rules:
      - alert: WebhookDown
        expr: evenkeel_webhook_failed_layer == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.webhook }} in {{ $labels.target }} fails at {{ $labels.layer }}. Run evenkeel doctor."
      # Some certificates live for only a day, so a near expiry counts only if it has stopped moving.
      - alert: WebhookCertificateExpiring
        expr: >-
          evenkeel_webhook_certificate_expiry_timestamp_seconds - time() < 7 * 86400
          and evenkeel_webhook_certificate_expiry_timestamp_seconds
          == evenkeel_webhook_certificate_expiry_timestamp_seconds offset 18h
        labels:
          severity: warning
        annotations:
          summary: "The certificate of {{ $labels.webhook }} expires within a week, and has not been renewed."
      - alert: WebhookMonitorBlind
        expr: >-
          evenkeel_monitor_blind_spots > 0
          or time() - evenkeel_monitor_last_round_timestamp_seconds > 600
          or absent(evenkeel_monitor_blind_spots)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The webhook monitor is not probing everything. Read its log.

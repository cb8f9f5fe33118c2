# For `promtool test rules`. Each alert has a series that must set it off, and one that must not.
rule_files: [alerts.yaml]
tests:
  - name: calls that fail
    interval: 1m
    input_series:
      - series: 'evenkeel_calls_total{webhook="broken", outcome="failed"}'
        values: 0+1x20
      - series: 'evenkeel_calls_total{type="unregistered", outcome="failed"}'
        values: 0+9x20
      - series: 'evenkeel_calls_total{webhook="strict", outcome="denied"}'
        values: 0+9x20
      - series: 'evenkeel_calls_total{webhook="mended", outcome="failed"}'
        values: 7x20
      - series: 'evenkeel_calls_total{webhook="open", outcome="failed_open"}'
        values: 0x8 1x12
    promql_expr_test:
      - eval_time: 1m
        expr: &firing count by (alertname, webhook, pod, job, target) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WebhookCallsFailing", webhook="broken"}', value: 1}
          - {labels: '{alertname="WebhookFailingOpen", webhook="open"}', value: 1}
  - name: retries
    interval: 1m
    input_series:
      - series: 'evenkeel_calls_total{webhook="stuck", outcome="retried"}'
        values: 0+10x20
      - series: 'evenkeel_calls_total{webhook="stuck", outcome="allowed"}'
        values: 0+90x20
      - series: 'evenkeel_calls_total{webhook="rolling", outcome="retried"}'
        values: 0+1x20
      - series: 'evenkeel_calls_total{webhook="rolling", outcome="allowed"}'
        values: 0+99x20
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples: []
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WebhookCallsRetried", webhook="stuck"}', value: 1}
  - name: calls that are turned away
    interval: 1m
    input_series:
      - series: 'evenkeel_unhandled_requests_total{pod="overloaded", code="503"}'
        values: 0+10x20
      - series: 'evenkeel_calls_total{pod="overloaded", outcome="allowed"}'
        values: 0+90x20
      - series: 'evenkeel_unhandled_requests_total{pod="standing-back", code="503"}'
        values: 0+10x20
      - series: 'evenkeel_calls_total{pod="standing-back", outcome="allowed"}'
        values: 0x20
      - series: 'evenkeel_unhandled_requests_total{pod="scanned", code="404"}'
        values: 0+10x20
      - series: 'evenkeel_unhandled_requests_total{pod="scanned", code="503"}'
        values: 0+1x20
      - series: 'evenkeel_calls_total{pod="scanned", outcome="allowed"}'
        values: 0+99x20
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WebhookReplicaShedding", pod="overloaded"}', value: 1}
          - {labels: '{alertname="WebhookReplicaShedding", pod="standing-back"}', value: 1}
  - name: slow calls
    interval: 1m
    input_series:
      - series: 'evenkeel_call_duration_seconds_bucket{webhook="slow", le="1.9683"}'
        values: 0+90x20
      - series: 'evenkeel_call_duration_seconds_bucket{webhook="slow", le="5.9049"}'
        values: 0+100x20
      - series: 'evenkeel_call_duration_seconds_bucket{webhook="slow", le="+Inf"}'
        values: 0+100x20
      - series: 'evenkeel_call_duration_seconds_bucket{webhook="quick", le="1.9683"}'
        values: 0+999x20
      - series: 'evenkeel_call_duration_seconds_bucket{webhook="quick", le="5.9049"}'
        values: 0+1000x20
      - series: 'evenkeel_call_duration_seconds_bucket{webhook="quick", le="+Inf"}'
        values: 0+1000x20
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WebhookSlow", webhook="slow"}', value: 1}
  - name: readiness
    interval: 1m
    input_series:
      - series: 'evenkeel_ready{pod="stalled"}'
        values: 0x20
      - series: 'evenkeel_draining{pod="stalled"}'
        values: 0x20
      - series: 'evenkeel_readiness_check{pod="stalled", check="certificate"}'
        values: 0x20
      - series: 'evenkeel_ready{pod="leaving"}'
        values: 0x20
      - series: 'evenkeel_draining{pod="leaving"}'
        values: 1x20
      - series: 'evenkeel_ready{pod="waived"}'
        values: 1x20
      - series: 'evenkeel_readiness_check{pod="waived", check="registration"}'
        values: 0x20
      - series: 'evenkeel_readiness_check{pod="waived", check="certificate"}'
        values: 1x20
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
        exp_samples: []
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WebhookReplicaNotReady", pod="stalled"}', value: 1}
          - {labels: '{alertname="WebhookCheckFailing", pod="waived"}', value: 1}
  - name: trust
    interval: 1m
    input_series:
      - series: 'evenkeel_rotation_phase{job="stuck", phase="retiring"}'
        values: 1x40
      - series: 'evenkeel_rotation_phase{job="done", phase="settling"}'
        values: 1x5 0x35
      - series: 'evenkeel_rotation_phase{job="done", phase="steady"}'
        values: 0x5 1x35
      - series: 'evenkeel_bundle_repairs_total{target="contested"}'
        values: 0+1x40
      - series: 'evenkeel_bundle_repairs_total{target="wiped"}'
        values: 1x30 2x10
    promql_expr_test:
      - eval_time: 35m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WebhookRotationStuck", job="stuck"}', value: 1}
          - {labels: '{alertname="WebhookBundleContested", target="contested"}', value: 1}
  - name: certificates
    interval: 1m
    input_series:
      - series: 'evenkeel_certificate_expiry_timestamp_seconds{pod="late", certificate="leaf"}'
        values: 3600x20
      - series: 'evenkeel_certificate_expiry_timestamp_seconds{pod="renewed", certificate="leaf"}'
        values: 43200x20
      - series: 'evenkeel_certificate_expiry_timestamp_seconds{pod="starting", certificate="leaf"}'
        values: 0x20
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WebhookReplicaCertificateExpiring", pod="late"}', value: 1}

# For replicas and sidecars. Their series need the labels namespace and pod, as a PodMonitor gives them.
# What a sidecar passes on at a path that nothing registers is no review, and sets off nothing.
groups:
  - name: evenkeel
    rules:
      - alert: WebhookCallsFailing
        expr: sum by (namespace, webhook) (increase(evenkeel_calls_total{outcome="failed", type!="unregistered"}[5m])) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.webhook }} in {{ $labels.namespace }} cannot judge some calls. Read its log."
      - alert: WebhookFailingOpen
        expr: sum by (namespace, webhook) (increase(evenkeel_calls_total{outcome="failed_open"}[5m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.webhook }} in {{ $labels.namespace }} has admitted objects unchecked. Read its log."
      # A few are normal in a rollout.
      - alert: WebhookCallsRetried
        expr: >-
          sum by (namespace, webhook) (rate(evenkeel_calls_total{outcome="retried", type!="unregistered"}[5m]))
          > 0.05 * sum by (namespace, webhook) (rate(evenkeel_calls_total[5m]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.webhook }} in {{ $labels.namespace }} hands on over 5% of its calls. Run evenkeel doctor."
      # These never get as far as a webhook, so none is named.
      - alert: WebhookReplicaShedding
        expr: >-
          sum by (namespace, pod) (rate(evenkeel_unhandled_requests_total{code="503"}[5m]))
          > 0.05 * sum by (namespace, pod) (rate(evenkeel_calls_total[5m]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pod }} in {{ $labels.namespace }} turns calls away. It is overloaded, or stands back for a peer."
      - alert: WebhookSlow
        expr: >-
          histogram_quantile(0.99,
            sum by (namespace, webhook, le) (rate(evenkeel_call_duration_seconds_bucket{type!="unregistered"}[5m]))) > 2
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.webhook }} in {{ $labels.namespace }} takes over 2 s for one call in a hundred."
      - alert: WebhookReplicaNotReady
        expr: evenkeel_ready == 0 unless evenkeel_draining == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pod }} in {{ $labels.namespace }} is not Ready. Its /readyz?verbose says why."
      # A replica stays Ready through trouble that its peers share.
      - alert: WebhookCheckFailing
        expr: evenkeel_readiness_check == 0 and ignoring (check) evenkeel_ready == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pod }} in {{ $labels.namespace }} serves on, though its check {{ $labels.check }} fails."
      - alert: WebhookRotationStuck
        expr: max by (namespace, job, phase) (evenkeel_rotation_phase{phase!="steady"}) == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "The root of {{ $labels.job }} in {{ $labels.namespace }} is still {{ $labels.phase }}. Read the Events there."
      - alert: WebhookBundleContested
        expr: sum by (namespace, target) (increase(evenkeel_bundle_repairs_total[15m])) > 3
        labels:
          severity: critical
        annotations:
          summary: "Another writer keeps replacing the caBundle of {{ $labels.target }}. evenkeel doctor names it."
      # evenkeel's own leaf is renewed with 12 hours left. Lower this if yours are shorter.
      - alert: WebhookReplicaCertificateExpiring
        expr: >-
          evenkeel_certificate_expiry_timestamp_seconds > 0
          and evenkeel_certificate_expiry_timestamp_seconds - time() < 6 * 3600
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "The {{ $labels.certificate }} certificate of {{ $labels.pod }} in {{ $labels.namespace }} expires within 6 hours."

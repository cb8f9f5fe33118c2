apiVersion: v2
name: evenkeel-wait
description: A hook that ends an install or an upgrade only once the release's webhooks answer
version: 0.1.0
appVersion: 0.1.0

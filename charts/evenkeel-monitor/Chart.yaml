apiVersion: v2
name: evenkeel-monitor
description: Probes every admission and conversion webhook in a cluster, and alerts when one fails
version: 0.1.0
appVersion: 0.1.0

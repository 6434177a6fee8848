apiVersion: v2
name: fabric-latency-exporter
description: Prometheus exporter that says which layer of a Microsoft Fabric pipeline run grew
type: application
version: 0.2.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [prometheus, exporter, microsoft-fabric]

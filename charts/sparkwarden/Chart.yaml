apiVersion: v2
name: sparkwarden
description: Clean-up, failure causes, a queue, policies and cost for Apache Spark on Kubernetes
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
keywords: [spark, webhook]
annotations:
  licenses: Apache-2.0

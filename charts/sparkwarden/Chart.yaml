apiVersion: v2
name: sparkwarden
description: Owners, outcomes and clean-up for every Apache Spark application on Kubernetes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [spark, webhook]
annotations:
  licenses: Apache-2.0

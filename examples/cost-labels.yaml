# Every driver and executor says who pays for it. Jobs need no change: label the namespace instead.
#
#   kubectl label namespace ads team=ads cost-center=cc-1042
apiVersion: sparkwarden.io/v1alpha1
kind: SparkPolicy
metadata:
  name: cost-labels
spec:
  mode: Warn # move to Enforce once every namespace is labelled
  labels:
    set:
      platform: spark
    fromNamespace: [team, cost-center]
    fromDriver: [pipeline]
  rules:
    requiredLabels: [team, cost-center]

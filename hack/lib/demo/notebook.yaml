# An ordinary pod, with none of Spark's labels.
apiVersion: v1
kind: Pod
metadata: {name: notebook}
spec:
  serviceAccountName: spark
  containers: [{name: jupyter, image: example.test/notebook}]

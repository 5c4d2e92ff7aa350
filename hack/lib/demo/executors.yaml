# What Spark creates in client mode, cut down to what identifies it. Nothing here has an owner.
apiVersion: v1
kind: ConfigMap
metadata:
  name: spark-exec-5f0c1d9a7be24c31-conf-map
  labels:
    spark-app-selector: spark-7d1e40c2a9f8465bb3c6e05d8a2f9147
    spark-role: executor
immutable: true
data:
  spark.properties: spark.kubernetes.namespace=analytics
---
apiVersion: v1
kind: Pod
metadata:
  name: explore-exec-1
  labels:
    spark-app-name: explore
    spark-app-selector: spark-7d1e40c2a9f8465bb3c6e05d8a2f9147
    spark-exec-id: "1"
    spark-role: executor
spec:
  restartPolicy: Never
  containers:
    - name: spark-kubernetes-executor
      image: example.test/spark
      args: [executor]
      env: [{name: SPARK_EXECUTOR_ID, value: "1"}]
      resources: {requests: {cpu: "1", memory: 1408Mi}}
      volumeMounts: [{name: spark-conf-volume-exec, mountPath: /opt/spark/conf}]
  volumes:
    - name: spark-conf-volume-exec
      configMap: {name: spark-exec-5f0c1d9a7be24c31-conf-map}
---
apiVersion: v1
kind: Pod
metadata:
  name: explore-exec-2
  labels:
    spark-app-name: explore
    spark-app-selector: spark-7d1e40c2a9f8465bb3c6e05d8a2f9147
    spark-exec-id: "2"
    spark-role: executor
spec:
  restartPolicy: Never
  containers:
    - name: spark-kubernetes-executor
      image: example.test/spark
      args: [executor]
      env: [{name: SPARK_EXECUTOR_ID, value: "2"}]
      resources: {requests: {cpu: "1", memory: 1408Mi}}
      volumeMounts: [{name: spark-conf-volume-exec, mountPath: /opt/spark/conf}]
  volumes:
    - name: spark-conf-volume-exec
      configMap: {name: spark-exec-5f0c1d9a7be24c31-conf-map}

---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sparkruns.sparkwarden.io
spec:
  group: sparkwarden.io
  names:
    kind: SparkRun
    plural: sparkruns
    singular: sparkrun
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.appName
      name: App
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.executors.running
      name: Executors
      type: integer
    - jsonPath: .status.duration
      name: Duration
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.failure.class
      name: Cause
      type: string
    - jsonPath: .spec.submitter
      name: Submitter
      priority: 1
      type: string
    - jsonPath: .spec.launcher
      name: Launcher
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          One attempt of a Spark application. Only Sparkwarden writes it. Deleting it
          deletes the pods that it owns.
        properties:
          spec:
            description: What the application is, and who started it.
            properties:
              appId:
                description: The application's id, from the label spark-app-selector. Ids can repeat.
                nullable: true
                type: string
              appName:
                description: The application's name, from the label spark-app-name.
                nullable: true
                type: string
              executorConfigMap:
                description: "Client mode: the name of the session's executor ConfigMap."
                nullable: true
                type: string
              host:
                description: "Client mode: the pod in which the driver runs, if that is proven."
                nullable: true
                properties:
                  name:
                    description: The object's name.
                    type: string
                  uid:
                    description: The object's uid.
                    type: string
                required:
                - name
                - uid
                type: object
              launcher:
                default: ""
                description: What started the application, as far as its labels tell.
                type: string
              mode:
                default: Cluster
                description: Cluster if the driver has a pod of its own, otherwise Client.
                enum:
                - Cluster
                - Client
                type: string
              queue:
                description: How the job joined the queue, if a policy has one.
                nullable: true
                properties:
                  application:
                    description: The SparkApplication that waits, whose driver is made only when its turn comes.
                    nullable: true
                    properties:
                      name:
                        description: The object's name.
                        type: string
                      uid:
                        description: The object's uid.
                        type: string
                    required:
                    - name
                    - uid
                    type: object
                  arrivalMillis:
                    default: 0
                    description: When the job was submitted, in milliseconds since 1970.
                    format: int64
                    type: integer
                  driver:
                    default:
                      amounts: {}
                    description: The driver's true size, with its Service and ConfigMaps.
                    properties:
                      amounts:
                        additionalProperties:
                          pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        default: {}
                        description: What a ResourceQuota charges, by the names that it uses.
                        type: object
                      hasDeadline:
                        description: The pod has activeDeadlineSeconds, and so is in the scope Terminating.
                        type: boolean
                      priorityClass:
                        description: The pod's PriorityClass, which decides the quotas that apply.
                        nullable: true
                        type: string
                    type: object
                  enforced:
                    default: false
                    description: >-
                      False if the job was not held back, and the run only says whether it would have
                      been.
                    type: boolean
                  executors:
                    description: That application's executors.
                    nullable: true
                    properties:
                      count:
                        default: 0
                        description: >-
                          spark.executor.instances or, with dynamic allocation, the larger of
                          minExecutors and 1.
                        format: uint32
                        minimum: 0.0
                        type: integer
                      size:
                        default:
                          amounts: {}
                        description: The size of each, as the job's settings and pod template give it.
                        properties:
                          amounts:
                            additionalProperties:
                              pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-int-or-string: true
                            default: {}
                            description: What a ResourceQuota charges, by the names that it uses.
                            type: object
                          hasDeadline:
                            description: The pod has activeDeadlineSeconds, and so is in the scope Terminating.
                            type: boolean
                          priorityClass:
                            description: The pod's PriorityClass, which decides the quotas that apply.
                            nullable: true
                            type: string
                        type: object
                    type: object
                  parked:
                    additionalProperties:
                      pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: What of that a quota charges while the driver waits.
                    type: object
                  policies:
                    default: []
                    description: The policies whose queue the job joined.
                    items:
                      type: string
                    type: array
                  priority:
                    default: 0
                    description: The value of the driver's PriorityClass. A higher one goes first.
                    format: int32
                    type: integer
                type: object
              startedUnder:
                description: >-
                  Digests of the policy rules that were enforced at the start. Later rules only
                  warn for this run's executors.
                nullable: true
                type: string
              submitter:
                default: ""
                description: "The Kubernetes user who created the driver (client mode: the first executor), or \"unknown\"."
                type: string
              submitterGroups:
                description: That user's groups, if a custom rule for executors looks at them.
                items:
                  type: string
                type: array
              unverifiedUser:
                description: The proxy user or SPARK_USER. The launcher can put anything there.
                nullable: true
                type: string
            type: object
          status:
            description: What has happened to the application.
            nullable: true
            properties:
              adjustments:
                description: >-
                  What policies changed in the application's settings and placement, or would
                  have changed.
                items:
                  properties:
                    applied:
                      description: "False if nothing was changed: the policy is not enforced here, or message gives another reason."
                      type: boolean
                    field:
                      description: Its field, such as settings.fixed or placement.executor.nodeSelector.
                      type: string
                    keys:
                      description: >-
                        The settings, node labels, taints or annotations concerned. Their values are
                        not recorded.
                      items:
                        type: string
                      type: array
                    keysOmitted:
                      description: How many more keys there are.
                      format: int64
                      type: integer
                    message:
                      description: Why an enforced policy could not make the change.
                      nullable: true
                      type: string
                    policy:
                      description: The SparkPolicy's name.
                      type: string
                  required:
                  - applied
                  - field
                  - policy
                  type: object
                type: array
              advice:
                description: >-
                  The settings that would make the job cheaper or faster, where efficiency gives
                  enough evidence.
                items:
                  properties:
                    evidence:
                      description: What was seen, and over how long.
                      type: string
                    setting:
                      description: The Spark setting to change.
                      type: string
                    value:
                      description: The value to try.
                      type: string
                  required:
                  - evidence
                  - setting
                  - value
                  type: object
                type: array
              cleanupAt:
                description: "When Sparkwarden deletes the driver and so its logs (client mode: the executors). Absent if it will not."
                format: date-time
                nullable: true
                type: string
              conditions:
                description: >-
                  Finished is True once the phase is final. PolicyViolated, ExecutorsRefused,
                  CleanupHeld, WouldWait and Idle appear when true.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for a person.
                      type: string
                    reason:
                      description: Why, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
              conf:
                description: >-
                  The keys of the Spark configuration, as key=value for sizes, counts and images
                  only.
                items:
                  type: string
                nullable: true
                type: array
              confOmitted:
                description: How many keys of the Spark configuration did not fit in conf.
                format: uint32
                minimum: 0.0
                type: integer
              driver:
                description: "Cluster mode: the driver pod."
                nullable: true
                properties:
                  exitCode:
                    description: The exit code of Spark's container.
                    format: int32
                    nullable: true
                    type: integer
                  node:
                    description: The node that it was scheduled on.
                    nullable: true
                    type: string
                  pod:
                    description: The pod's name.
                    type: string
                  uid:
                    description: The pod's uid.
                    type: string
                required:
                - pod
                - uid
                type: object
              duration:
                description: From startTime to finishTime.
                nullable: true
                type: string
              efficiency:
                description: >-
                  How well the executors were used, by the driver's own account. It needs
                  --inspect-drivers.
                nullable: true
                properties:
                  answers:
                    default: 0
                    description: How many answers the figures come from.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  busyMilliseconds:
                    default: 0
                    description: Task slots multiplied by the time for which they ran a task.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  coveredSeconds:
                    default: 0
                    description: How much of the application's time they cover.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  gcMilliseconds:
                    default: 0
                    description: The part of it that went on collecting garbage.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  gcPercent:
                    description: The share of the tasks' time that went on collecting garbage.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  idlePercent:
                    description: The share of the executors' task slots that ran no task.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  mostExecutors:
                    default: 0
                    description: The most executors that were seen at once.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  mostTasks:
                    default: 0
                    description: The most tasks that were seen running at once.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  peakHeapMiB:
                    description: >-
                      The most heap that an executor had in use, garbage included. It is an upper
                      bound of the need.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  peakUnifiedMiB:
                    description: >-
                      The most memory that an executor used for execution and storage. It is a lower
                      bound of the need.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  quietSince:
                    description: Since when every answer has shown no task and no job.
                    format: date-time
                    nullable: true
                    type: string
                  slotMilliseconds:
                    default: 0
                    description: Task slots multiplied by the time for which they existed.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  slotsPerExecutor:
                    default: 0
                    description: How many tasks one executor runs at once.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  spilledMiB:
                    description: What tasks spilled to disk.
                    format: uint64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  taskMilliseconds:
                    default: 0
                    description: The time of the tasks that have ended.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  tasks:
                    default: 0
                    description: How many tasks the executors in the last answer had started.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  time:
                    default: "1970-01-01T00:00:00Z"
                    description: When the driver was last asked.
                    format: date-time
                    type: string
                  unifiedPoolMiB:
                    description: How much an executor may use for those.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  unknown:
                    description: >-
                      Why that gave no answer. The other figures are then from earlier answers, if
                      there were any.
                    nullable: true
                    type: string
                  wastePercent:
                    description: The share of the whole run's requested cores that those idle slots stand for.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                type: object
              executorFailures:
                description: The last 10 executors that failed, oldest first.
                items:
                  properties:
                    exitCode:
                      description: The exit code of Spark's container.
                      format: int32
                      nullable: true
                      type: integer
                    message:
                      description: Why it failed, for a person.
                      nullable: true
                      type: string
                    pod:
                      description: The pod's name.
                      type: string
                    reason:
                      description: Why it failed, in one word.
                      type: string
                    time:
                      description: When it failed.
                      format: date-time
                      type: string
                  required:
                  - pod
                  - reason
                  - time
                  type: object
                type: array
              executors:
                default:
                  failed: 0
                  pending: 0
                  removed: 0
                  running: 0
                  succeeded: 0
                description: How many executor pods are in each state.
                properties:
                  failed:
                    default: 0
                    description: Exited otherwise, or were evicted, preempted or lost with their node.
                    format: int64
                    type: integer
                  pending:
                    default: 0
                    description: Spark's container has not started.
                    format: int64
                    type: integer
                  removed:
                    default: 0
                    description: >-
                      Deleted while healthy, as dynamic allocation does, or exited only because their
                      driver had ended.
                    format: int64
                    type: integer
                  running:
                    default: 0
                    description: Spark's container runs.
                    format: int64
                    type: integer
                  succeeded:
                    default: 0
                    description: Exited with 0.
                    format: int64
                    type: integer
                type: object
              failure:
                description: Why the driver failed. Absent under --failure-detail=none.
                nullable: true
                properties:
                  class:
                    description: >-
                      The exception's name, Spark's error class, or a reason such as OOMKilled.
                      Unknown if nothing tells.
                    type: string
                  hint:
                    description: What to change, where that is known.
                    nullable: true
                    type: string
                  message:
                    description: What went wrong, with credentials masked. Absent under --failure-detail=class.
                    nullable: true
                    type: string
                required:
                - class
                type: object
              finishTime:
                description: When the application ended, not when that was noticed.
                format: date-time
                nullable: true
                type: string
              history:
                description: >-
                  The last 20 changes of phase or reason, and steps of memory rescue, oldest
                  first.
                items:
                  properties:
                    phase:
                      description: The phase that began.
                      enum:
                      - Pending
                      - Running
                      - Succeeded
                      - Failed
                      - Killed
                      - Ended
                      type: string
                    reason:
                      description: Its reason.
                      nullable: true
                      type: string
                    time:
                      description: When it began.
                      format: date-time
                      type: string
                  required:
                  - phase
                  - time
                  type: object
                type: array
              holding:
                description: What live pods request, and what they have used so far.
                nullable: true
                properties:
                  requests:
                    description: What the live pods that are on a node request, for each class of node.
                    items:
                      properties:
                        gpus:
                          default: 0
                          description: Requested GPUs.
                          format: int64
                          type: integer
                        mebibytes:
                          default: 0
                          description: Requested MiB.
                          format: int64
                          type: integer
                        millicores:
                          default: 0
                          description: Requested millicores.
                          format: int64
                          type: integer
                        nodeClass:
                          description: The value of --node-class-label on the pods' nodes. Absent if they have none.
                          type: string
                      type: object
                    type: array
                  time:
                    description: >-
                      When these figures last changed. To get the present ones, add requests
                      multiplied by the seconds since then.
                    format: date-time
                    type: string
                  used:
                    description: >-
                      What the pods that are not yet in usage had used by that time, for each class
                      of node.
                    items:
                      properties:
                        gpuSeconds:
                          default: 0
                          description: Requested GPUs multiplied by seconds.
                          format: int64
                          type: integer
                        mebibyteSeconds:
                          default: 0
                          description: Requested MiB multiplied by seconds.
                          format: int64
                          type: integer
                        millicoreSeconds:
                          default: 0
                          description: Requested millicores multiplied by seconds.
                          format: int64
                          type: integer
                        nodeClass:
                          description: The value of --node-class-label on the pods' nodes. Absent if they have none.
                          type: string
                      type: object
                    type: array
                required:
                - time
                type: object
              ledger:
                default: {}
                description: >-
                  Sparkwarden's own notes, which let it resume after a restart. Not for other
                  programs.
                properties:
                  announcedAt:
                    description: When the phase, reason or message last went to the audit stream.
                    format: date-time
                    nullable: true
                    type: string
                  archiveUntil:
                    description: >-
                      The finished run is not yet in the archive. Its driver and its record wait for
                      that until this time.
                    format: date-time
                    nullable: true
                    type: string
                  billed:
                    description: What the run had used at the last UTC midnight.
                    nullable: true
                    properties:
                      until:
                        description: The last UTC midnight at which the run's usage was added up.
                        format: date-time
                        type: string
                      used:
                        default: []
                        description: What it had used by then.
                        items:
                          properties:
                            gpuSeconds:
                              default: 0
                              description: Requested GPUs multiplied by seconds.
                              format: int64
                              type: integer
                            mebibyteSeconds:
                              default: 0
                              description: Requested MiB multiplied by seconds.
                              format: int64
                              type: integer
                            millicoreSeconds:
                              default: 0
                              description: Requested millicores multiplied by seconds.
                              format: int64
                              type: integer
                            nodeClass:
                              description: The value of --node-class-label on the pods' nodes. Absent if they have none.
                              type: string
                          type: object
                        type: array
                    required:
                    - until
                    type: object
                  closed:
                    description: >-
                      The periods whose lines the audit stream or the archive still lacks, oldest
                      first.
                    items:
                      properties:
                        announced:
                          description: The audit stream has its lines.
                          type: boolean
                        last:
                          description: The run ended with it.
                          type: boolean
                        period:
                          description: Its times and usage.
                          properties:
                            from:
                              description: When it began.
                              format: date-time
                              type: string
                            to:
                              description: When it ended.
                              format: date-time
                              type: string
                            used:
                              default: []
                              description: What the run used in it, for each class of node.
                              items:
                                properties:
                                  gpuSeconds:
                                    default: 0
                                    description: Requested GPUs multiplied by seconds.
                                    format: int64
                                    type: integer
                                  mebibyteSeconds:
                                    default: 0
                                    description: Requested MiB multiplied by seconds.
                                    format: int64
                                    type: integer
                                  millicoreSeconds:
                                    default: 0
                                    description: Requested millicores multiplied by seconds.
                                    format: int64
                                    type: integer
                                  nodeClass:
                                    description: The value of --node-class-label on the pods' nodes. Absent if they have none.
                                    type: string
                                type: object
                              type: array
                          required:
                          - from
                          - to
                          type: object
                      required:
                      - period
                      type: object
                    type: array
                  configMapUid:
                    description: "Client mode: the uid of the executor ConfigMap."
                    nullable: true
                    type: string
                  contextStoppedAt:
                    description: >-
                      When the driver was found to run on without that ConfigMap and without
                      executors.
                    format: date-time
                    nullable: true
                    type: string
                  counted:
                    description: >-
                      Digests of the uids of executors that are counted, and may still carry the
                      finalizer.
                    items:
                      type: string
                    type: array
                  diagnosisUntil:
                    description: >-
                      The failed driver's log is still to be read, and may give a better cause until
                      this time.
                    format: date-time
                    nullable: true
                    type: string
                  executorConfigMap:
                    description: "Cluster mode: the name of the ConfigMap that the driver made for its executors."
                    nullable: true
                    type: string
                  keptUntil:
                    description: Until when the keep annotation holds this record.
                    format: date-time
                    nullable: true
                    type: string
                  lastExecutorEnd:
                    description: When the latest counted executor ended.
                    format: date-time
                    nullable: true
                    type: string
                  leftoversCleared:
                    description: The driver's Services and ConfigMaps are gone.
                    type: boolean
                  mebibyteSeconds:
                    description: "Usage before rounding: MiB multiplied by seconds."
                    format: int64
                    type: integer
                  millicoreSeconds:
                    description: "Usage before rounding: millicores multiplied by seconds."
                    format: int64
                    type: integer
                  podsVersion:
                    description: How far the pod watch had come when that list last changed.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  reported:
                    description: The audit stream has this run's finished line.
                    type: boolean
                  resized:
                    description: Pods that were resized in place, and are still to be charged.
                    items:
                      properties:
                        mebibyteSeconds:
                          description: "What to add to a charge at the pod's last size: MiB multiplied by seconds."
                          format: int64
                          type: integer
                        millicoreSeconds:
                          description: "What to add to a charge at the pod's last size: millicores multiplied by seconds."
                          format: int64
                          type: integer
                        nodeClass:
                          description: The class of its node, if that has one.
                          type: string
                        pod:
                          description: A digest of the pod's uid.
                          type: string
                        version:
                          description: The pod's resourceVersion at its last resize.
                          format: uint64
                          minimum: 0.0
                          type: integer
                      required:
                      - mebibyteSeconds
                      - millicoreSeconds
                      - pod
                      - version
                      type: object
                    type: array
                  retained:
                    description: >-
                      The same digests for the last 64 executors that were counted before anyone had
                      deleted them.
                    items:
                      type: string
                    type: array
                  secondOwners:
                    description: >-
                      The uids of objects that own executors together with the driver, while any such
                      executor may still run.
                    items:
                      type: string
                    type: array
                  unannounced:
                    description: The message has changed since then.
                    type: boolean
                type: object
              links:
                description: >-
                  Where the application's log and history can be read, from --log-url and
                  --history-url.
                properties:
                  history:
                    description: The application's page on the Spark History Server.
                    nullable: true
                    type: string
                  logs:
                    description: The application's log in the platform's log store.
                    nullable: true
                    type: string
                type: object
              memoryRescue:
                description: How executors were made larger after one died of memory.
                nullable: true
                properties:
                  applied:
                    default: false
                    description: >-
                      False if the policy is not enforced here, so that the steps are only those that
                      would have been taken.
                    type: boolean
                  asked:
                    default:
                      heapMiB: 0
                      overheadMiB: 0
                    description: The size that the application asks for.
                    properties:
                      heapMiB:
                        default: 0
                        description: The JVM's heap.
                        format: int64
                        type: integer
                      overheadMiB:
                        default: 0
                        description: The rest of the container's memory limit, off-heap and PySpark memory included.
                        format: int64
                        type: integer
                    type: object
                  executors:
                    default: 0
                    description: How many executors a ResourceQuota must keep room for.
                    format: int64
                    type: integer
                  job:
                    description: The job whose next run starts at this run's size.
                    nullable: true
                    type: string
                  policy:
                    default: ""
                    description: The SparkPolicy's name.
                    type: string
                  steps:
                    description: The last 10 times that executors were made larger, oldest first.
                    items:
                      properties:
                        cause:
                          description: What led to the step, for a person.
                          type: string
                        size:
                          description: The executors' size from then on.
                          properties:
                            heapMiB:
                              default: 0
                              description: The JVM's heap.
                              format: int64
                              type: integer
                            overheadMiB:
                              default: 0
                              description: The rest of the container's memory limit, off-heap and PySpark memory included.
                              format: int64
                              type: integer
                          type: object
                        time:
                          description: When the first executor of this size was admitted.
                          format: date-time
                          type: string
                      required:
                      - cause
                      - size
                      - time
                      type: object
                    type: array
                  stoppedBy:
                    description: The limit that kept an executor smaller than it should have been.
                    nullable: true
                    type: string
                type: object
              message:
                description: Why it is in this phase, for a person.
                nullable: true
                type: string
              phase:
                description: >-
                  Where the application stands. Succeeded, Failed, Killed and Ended are final and
                  never change.
                enum:
                - Pending
                - Running
                - Succeeded
                - Failed
                - Killed
                - Ended
                - null
                nullable: true
                type: string
              queue:
                description: Where the job stands in the queue, and what it was promised.
                nullable: true
                properties:
                  executors:
                    description: The executors that the job asks for.
                    nullable: true
                    properties:
                      count:
                        default: 0
                        description: >-
                          spark.executor.instances or, with dynamic allocation, the larger of
                          minExecutors and 1.
                        format: uint32
                        minimum: 0.0
                        type: integer
                      size:
                        default:
                          amounts: {}
                        description: The size of each, as the job's settings and pod template give it.
                        properties:
                          amounts:
                            additionalProperties:
                              pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-int-or-string: true
                            default: {}
                            description: What a ResourceQuota charges, by the names that it uses.
                            type: object
                          hasDeadline:
                            description: The pod has activeDeadlineSeconds, and so is in the scope Terminating.
                            type: boolean
                          priorityClass:
                            description: The pod's PriorityClass, which decides the quotas that apply.
                            nullable: true
                            type: string
                        type: object
                    type: object
                  leftAt:
                    description: When its turn came, or its gate was found to be gone.
                    format: date-time
                    nullable: true
                    type: string
                  place:
                    description: "While it waits: the last place of the range that it is in. The ranges end at 1, 2, 3, 10, 30, 100 and so on."
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  promised:
                    description: How many executors room is kept for. It is set when the job's turn comes.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  waitingFor:
                    description: "While it waits: what for."
                    nullable: true
                    type: string
                  withdrawn:
                    description: Why the SparkApplication that waited will make no driver for this run.
                    nullable: true
                    type: string
                type: object
              reason:
                description: Why it is in this phase, in one word.
                nullable: true
                type: string
              startTime:
                description: "When Spark's container started (client mode: when the session first appeared)."
                format: date-time
                nullable: true
                type: string
              usage:
                default:
                  cpuSeconds: 0
                  memoryGiBSeconds: 0
                description: >-
                  Requests multiplied by time on a node, for the driver and executors that have
                  ended.
                properties:
                  cpuSeconds:
                    default: 0
                    description: Requested cores multiplied by seconds.
                    format: int64
                    type: integer
                  gpuSeconds:
                    description: Requested GPUs multiplied by seconds.
                    format: int64
                    type: integer
                  memoryGiBSeconds:
                    default: 0
                    description: Requested GiB multiplied by seconds.
                    format: int64
                    type: integer
                type: object
              usageByNodeClass:
                description: >-
                  The part of usage that was on nodes with the label that --node-class-label
                  names.
                items:
                  properties:
                    gpuSeconds:
                      default: 0
                      description: Requested GPUs multiplied by seconds.
                      format: int64
                      type: integer
                    mebibyteSeconds:
                      default: 0
                      description: Requested MiB multiplied by seconds.
                      format: int64
                      type: integer
                    millicoreSeconds:
                      default: 0
                      description: Requested millicores multiplied by seconds.
                      format: int64
                      type: integer
                    nodeClass:
                      description: The value of --node-class-label on the pods' nodes. Absent if they have none.
                      type: string
                  type: object
                type: array
              violations:
                description: Up to 5 policy rules that the application broke, refusals first.
                items:
                  properties:
                    message:
                      description: What was found, the limit, and what to change.
                      type: string
                    mode:
                      description: "What was done: Enforce refused, Warn and Audit admitted."
                      enum:
                      - Enforce
                      - Warn
                      - Audit
                      type: string
                    policy:
                      description: The SparkPolicy's name.
                      type: string
                    rule:
                      description: The rule's name in it.
                      type: string
                    subject:
                      description: "What broke it: driver, executor or settings."
                      type: string
                  required:
                  - message
                  - mode
                  - policy
                  - rule
                  - subject
                  type: object
                type: array
            type: object
        required:
        - spec
        title: SparkRun
        type: object
    selectableFields:
    - jsonPath: .status.phase
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sparkpolicies.sparkwarden.io
spec:
  group: sparkwarden.io
  names:
    kind: SparkPolicy
    plural: sparkpolicies
    singular: sparkpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.inForce
      name: In force
      type: boolean
    - jsonPath: .status.message
      name: Problem
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Labels, rules, settings, a queue and clean-up times for the Spark applications
          of some namespaces.
        properties:
          spec:
            description: >-
              Labels, rules, settings, a queue and clean-up times for some Spark
              applications. All matching policies apply.
            properties:
              cleanup:
                description: >-
                  Overrides of the controller's clean-up times. For each, the first policy by
                  name wins. Audit shortens none.
                nullable: true
                properties:
                  applicationTTL:
                    description: >-
                      How long a finished SparkApplication stays if it has no timeToLiveSeconds, such
                      as 7d.
                    nullable: true
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d) ?)+)$
                    type: string
                  idleTimeout:
                    description: >-
                      Ends an application in cluster mode that has been Idle or ContextStopped for
                      this long.
                    maxLength: 64
                    nullable: true
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d) ?)+)$
                    type: string
                    x-kubernetes-validations:
                    - message: 0 would end every application at once; leave the field out instead
                      rule: self.matches('[1-9]')
                  keepFailed:
                    description: How long a driver and its logs stay after failure, such as 2d.
                    nullable: true
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d) ?)+)$
                    type: string
                  keepSucceeded:
                    description: How long a driver and its logs stay after success, such as 10m.
                    nullable: true
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d) ?)+)$
                    type: string
                  maxRuntime:
                    description: Ends an application that has run for this long.
                    maxLength: 64
                    nullable: true
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d) ?)+)$
                    type: string
                    x-kubernetes-validations:
                    - message: 0 would end every application at once; leave the field out instead
                      rule: self.matches('[1-9]')
                  pendingTimeout:
                    description: Ends an application whose driver has not started after this long.
                    maxLength: 64
                    nullable: true
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d) ?)+)$
                    type: string
                    x-kubernetes-validations:
                    - message: 0 would end every application at once; leave the field out instead
                      rule: self.matches('[1-9]')
                type: object
              exempt:
                description: >-
                  Creators of drivers whose applications no rule applies to. Exempting a gateway
                  exempts all its users.
                nullable: true
                properties:
                  groups:
                    description: Exact group names.
                    items:
                      type: string
                    nullable: true
                    type: array
                  users:
                    description: Exact user names, such as system:serviceaccount:kyuubi:server.
                    items:
                      type: string
                    nullable: true
                    type: array
                type: object
              ignoreContainers:
                description: >-
                  Injected containers that no rule looks at. Spark's own container is never
                  ignored.
                items:
                  properties:
                    image:
                      description: >-
                        A pattern as in allowedImages. It must match too, because tenants choose their
                        containers' names.
                      pattern: ^[-A-Za-z0-9_.:/@*\[\]]+$
                      type: string
                    name:
                      description: The container's name, in which * is any text.
                      type: string
                  required:
                  - image
                  - name
                  type: object
                nullable: true
                type: array
              labels:
                description: >-
                  Labels to add to drivers and executors, in every mode. A label that is already
                  there is never changed.
                nullable: true
                properties:
                  fromDriver:
                    description: Labels to copy from a driver to its executors.
                    items:
                      maxLength: 317
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: this label steers other systems and is reserved
                        rule: "!self.matches('^(spark-.*|kyuubi-unique-tag|queue|applicationId|yunikorn[.]apache[.]org/.*|kueue[.]x-k8s[.]io/.*|sparkoperator[.]k8s[.]io/.*|sparkwarden[.]io/.*|app[.]kubernetes[.]io/instance|argocd[.]argoproj[.]io/.*|istio[.]io/.*|.*[.]istio[.]io/.*)$')"
                    maxItems: 256
                    type: array
                  fromNamespace:
                    description: Labels to copy from the namespace. Another value on a pod is a violation.
                    items:
                      maxLength: 317
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: this label steers other systems and is reserved
                        rule: "!self.matches('^(spark-.*|kyuubi-unique-tag|queue|applicationId|yunikorn[.]apache[.]org/.*|kueue[.]x-k8s[.]io/.*|sparkoperator[.]k8s[.]io/.*|sparkwarden[.]io/.*|app[.]kubernetes[.]io/instance|argocd[.]argoproj[.]io/.*|istio[.]io/.*|.*[.]istio[.]io/.*)$')"
                    maxItems: 256
                    type: array
                  set:
                    additionalProperties:
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    description: Labels with a fixed value. Another value on a pod is a violation.
                    maxProperties: 256
                    type: object
                    x-kubernetes-validations:
                    - message: "these labels steer other systems and are reserved: spark-*, kyuubi-unique-tag, queue, applicationId, yunikorn.apache.org/*, kueue.x-k8s.io/*, sparkoperator.k8s.io/*, sparkwarden.io/*, app.kubernetes.io/instance, argocd.argoproj.io/*, istio.io/*, *.istio.io/*"
                      rule: >-
                        self.all(key,
                        !key.matches('^(spark-.*|kyuubi-unique-tag|queue|applicationId|yunikorn[.]apache[.]org/.*|kueue[.]x-k8s[.]io/.*|sparkoperator[.]k8s[.]io/.*|sparkwarden[.]io/.*|app[.]kubernetes[.]io/instance|argocd[.]argoproj[.]io/.*|istio[.]io/.*|.*[.]istio[.]io/.*)$'))
                    - message: a key is not a valid label name
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                type: object
              memoryRescue:
                description: >-
                  After an executor dies of memory, makes the application's next executors
                  larger. The first policy by name wins.
                nullable: true
                properties:
                  maxMemory:
                    description: >-
                      The most memory that an enlarged executor pod requests, such as 32Gi. Some node
                      must be able to hold that.
                    minimum: 0.0
                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - maxMemory
                type: object
              mode:
                default: Warn
                description: "What a violation does: Enforce refuses, Warn admits with a warning, Audit only records it."
                enum:
                - Enforce
                - Warn
                - Audit
                type: string
              namespaceSelector:
                description: The namespaces that this policy covers. Without it, all of them.
                nullable: true
                properties:
                  matchExpressions:
                    description: Requirements that the labels must all meet.
                    items:
                      properties:
                        key:
                          description: The label to look at.
                          maxLength: 317
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          description: How the label relates to the values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values, for In and NotIn.
                          items:
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            type: string
                          nullable: true
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 256
                    nullable: true
                    type: array
                  matchLabels:
                    additionalProperties:
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    description: Labels that must be there, with these values.
                    maxProperties: 256
                    type: object
                type: object
              placement:
                description: >-
                  Where drivers and executors run. For each key, the pod's own value wins, and
                  then the first policy by name.
                nullable: true
                properties:
                  driver:
                    description: What is added to each driver.
                    nullable: true
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations for the driver pod.
                        nullable: true
                        type: object
                      disruptionBudget:
                        description: >-
                          Gives a live driver a PodDisruptionBudget, so that a drain waits until Spark
                          has ended.
                        nullable: true
                        type: boolean
                      nodeSelector:
                        additionalProperties:
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                          type: string
                        description: Labels that the driver's node must have.
                        maxProperties: 256
                        type: object
                      tolerations:
                        description: Taints that the driver's node may have.
                        items:
                          properties:
                            effect:
                              description: The taint's effect. Without it, any.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              - null
                              nullable: true
                              type: string
                            key:
                              description: >-
                                The taint's key. Without it, every taint is tolerated, and the operator must be
                                Exists.
                              nullable: true
                              pattern: >-
                                ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                              type: string
                            operator:
                              description: Equal, the default, compares the taint's value. Exists accepts any value.
                              enum:
                              - Equal
                              - Exists
                              - null
                              nullable: true
                              type: string
                            tolerationSeconds:
                              description: "For NoExecute: how long the pod stays after the taint appears. Without it, for ever."
                              format: int32
                              maximum: 2147483647.0
                              minimum: 0.0
                              type: integer
                            value:
                              description: The taint's value, for Equal.
                              nullable: true
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                              type: string
                          type: object
                        maxItems: 256
                        nullable: true
                        type: array
                    type: object
                  executor:
                    description: What is added to each executor.
                    nullable: true
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations for each executor pod.
                        nullable: true
                        type: object
                      nodeSelector:
                        additionalProperties:
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                          type: string
                        description: Labels that an executor's node must have.
                        maxProperties: 256
                        type: object
                      tolerations:
                        description: Taints that an executor's node may have.
                        items:
                          properties:
                            effect:
                              description: The taint's effect. Without it, any.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              - null
                              nullable: true
                              type: string
                            key:
                              description: >-
                                The taint's key. Without it, every taint is tolerated, and the operator must be
                                Exists.
                              nullable: true
                              pattern: >-
                                ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                              type: string
                            operator:
                              description: Equal, the default, compares the taint's value. Exists accepts any value.
                              enum:
                              - Equal
                              - Exists
                              - null
                              nullable: true
                              type: string
                            tolerationSeconds:
                              description: "For NoExecute: how long the pod stays after the taint appears. Without it, for ever."
                              format: int32
                              maximum: 2147483647.0
                              minimum: 0.0
                              type: integer
                            value:
                              description: The taint's value, for Equal.
                              nullable: true
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                              type: string
                          type: object
                        maxItems: 256
                        nullable: true
                        type: array
                    type: object
                type: object
              queue:
                description: >-
                  Makes applications wait until a driver and its executors fit. For each field,
                  the first policy by name wins.
                nullable: true
                properties:
                  budget:
                    description: The most that drivers and executors request together.
                    nullable: true
                    properties:
                      cpu:
                        description: A quantity of CPU, such as 400.
                        minimum: 0.0
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-preserve-unknown-fields: true
                      memory:
                        description: A quantity of memory, such as 2Ti.
                        minimum: 0.0
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  maxRunning:
                    description: >-
                      The most applications in cluster mode that run at once. 0 holds back all new
                      ones.
                    format: int32
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                  maxStarting:
                    description: The most applications that have left the queue and have no running executor.
                    format: int32
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                  reserveAfter:
                    description: >-
                      Once an application has waited this long, smaller ones no longer overtake it.
                      The default is 5m, and 0s is strict order.
                    nullable: true
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d) ?)+)$
                    type: string
                  resourceQuotas:
                    description: >-
                      Whether applications also wait to fit the namespace's ResourceQuotas. It is
                      true by default, and needs Kubernetes 1.33.
                    nullable: true
                    type: boolean
                  startingTimeout:
                    description: >-
                      After this long, a driver that cannot start or asks for no executor stops
                      counting towards maxStarting. The default is 5m.
                    nullable: true
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d) ?)+)$
                    type: string
                  timeout:
                    description: >-
                      Fails an application that has waited this long, such as 6h. It is off by
                      default.
                    maxLength: 64
                    nullable: true
                    pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d) ?)+)$
                    type: string
                    x-kubernetes-validations:
                    - message: 0 would end every application at once; leave the field out instead
                      rule: self.matches('[1-9]')
                type: object
              rules:
                description: What applications may ask for.
                nullable: true
                properties:
                  allowedImages:
                    description: >-
                      Patterns, one of which every container's image must match, such as
                      registry.example.com/spark/*.
                    items:
                      pattern: ^[-A-Za-z0-9_.:/@*\[\]]+$
                      type: string
                    minItems: 1
                    nullable: true
                    type: array
                  allowedServiceAccounts:
                    description: The service accounts that drivers may run as, in which * is any text.
                    items:
                      type: string
                    minItems: 1
                    nullable: true
                    type: array
                  custom:
                    description: Rules of your own, in CEL.
                    items:
                      properties:
                        expression:
                          description: A CEL expression that must be true. It can also use user and namespaceObject.
                          maxLength: 4096
                          minLength: 1
                          type: string
                        message:
                          description: What the job's owner should change.
                          maxLength: 300
                          nullable: true
                          type: string
                        name:
                          description: What violations call the rule, such as shuffle-partitions.
                          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                          type: string
                        subject:
                          description: What the rule judges. The expression sees settings as conf, and a pod as object.
                          enum:
                          - settings
                          - driver
                          - executor
                          type: string
                      required:
                      - expression
                      - name
                      - subject
                      type: object
                    maxItems: 32
                    nullable: true
                    type: array
                  forbidHostAccess:
                    description: >-
                      Forbids privileged containers, hostPath volumes, and the host's network, PID
                      and IPC namespaces.
                    nullable: true
                    type: boolean
                  forbiddenConf:
                    description: Spark settings that may not be set, in which * is any text.
                    items:
                      type: string
                    nullable: true
                    type: array
                  maxCpu:
                    description: The most CPU that one pod may request, as the scheduler counts it.
                    nullable: true
                    properties:
                      driver:
                        description: "The limit for a driver: a quantity such as 4, 500m or 16Gi."
                        minimum: 0.0
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-preserve-unknown-fields: true
                      executor:
                        description: "The limit for each executor: a quantity such as 4, 500m or 16Gi."
                        minimum: 0.0
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  maxEphemeralStorage:
                    description: The most ephemeral storage that one pod may request, as the scheduler counts it.
                    nullable: true
                    properties:
                      driver:
                        description: "The limit for a driver: a quantity such as 4, 500m or 16Gi."
                        minimum: 0.0
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-preserve-unknown-fields: true
                      executor:
                        description: "The limit for each executor: a quantity such as 4, 500m or 16Gi."
                        minimum: 0.0
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  maxExecutors:
                    description: >-
                      The most executors that one application may run at once. Dynamic allocation
                      then needs a maximum.
                    format: int32
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                  maxGpus:
                    description: The most GPUs that one pod may request, of any vendor.
                    nullable: true
                    properties:
                      driver:
                        description: "The limit for a driver: a quantity such as 4, 500m or 16Gi."
                        minimum: 0.0
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-preserve-unknown-fields: true
                      executor:
                        description: "The limit for each executor: a quantity such as 4, 500m or 16Gi."
                        minimum: 0.0
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  maxMemory:
                    description: >-
                      The most memory that one pod may request, with Spark's overhead, as the
                      scheduler counts it.
                    nullable: true
                    properties:
                      driver:
                        description: "The limit for a driver: a quantity such as 4, 500m or 16Gi."
                        minimum: 0.0
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-preserve-unknown-fields: true
                      executor:
                        description: "The limit for each executor: a quantity such as 4, 500m or 16Gi."
                        minimum: 0.0
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  requiredLabels:
                    description: >-
                      Labels that the driver must have (in client mode, the executors). Labels that
                      policies add count.
                    items:
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                    nullable: true
                    type: array
                type: object
              selector:
                description: "The applications that it covers there, by the labels of the driver (client mode: the executors). Without it, all."
                nullable: true
                properties:
                  matchExpressions:
                    description: Requirements that the labels must all meet.
                    items:
                      properties:
                        key:
                          description: The label to look at.
                          maxLength: 317
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          description: How the label relates to the values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values, for In and NotIn.
                          items:
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            type: string
                          nullable: true
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 256
                    nullable: true
                    type: array
                  matchLabels:
                    additionalProperties:
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    description: Labels that must be there, with these values.
                    maxProperties: 256
                    type: object
                type: object
              settings:
                description: >-
                  Spark settings for applications in cluster mode. For each, the first policy by
                  name wins.
                nullable: true
                properties:
                  defaults:
                    additionalProperties:
                      type: string
                    description: Settings for an application that does not set them itself.
                    nullable: true
                    type: object
                  fixed:
                    additionalProperties:
                      type: string
                    description: Settings that take the place of the application's own.
                    nullable: true
                    type: object
                type: object
            type: object
          status:
            description: Whether the controller applies the policy.
            nullable: true
            properties:
              conditions:
                default: []
                description: >-
                  InForce, for kubectl wait. FitsResourceQuotas says whether the policy's queue
                  can follow them.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              inForce:
                default: false
                description: False if the policy is invalid, and so skipped as a whole.
                type: boolean
              message:
                description: Why the policy, or a part of it, is not in force.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: SparkPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    api-approved.kubernetes.io: https://github.com/kubeflow/spark-operator/pull/1298
    sparkwarden.io/installed: "true"
  name: sparkapplications.sparkoperator.k8s.io
spec:
  group: sparkoperator.k8s.io
  names:
    kind: SparkApplication
    listKind: SparkApplicationList
    plural: sparkapplications
    shortNames:
    - sparkapp
    singular: sparkapplication
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.suspend
      name: Suspend
      type: boolean
    - jsonPath: .status.applicationState.state
      name: Status
      type: string
    - jsonPath: .status.executionAttempts
      name: Attempts
      type: string
    - jsonPath: .status.lastSubmissionAttemptTime
      name: Start
      type: string
    - jsonPath: .status.terminationTime
      name: Finish
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: A Spark application to run in cluster mode, with what to do when it ends.
        properties:
          spec:
            description: What to run.
            properties:
              arguments:
                description: >-
                  The application's arguments. Kubernetes fills in $(NAME) from the driver's
                  variables, and makes $ of $$.
                items:
                  type: string
                type: array
              batchScheduler:
                description: >-
                  The scheduler of every pod. yunikorn also gets task groups, and volcano and
                  scheduler-plugins a pod group.
                type: string
              batchSchedulerOptions:
                description: Options for batchScheduler.
                properties:
                  priorityClassName:
                    description: The priority class of Volcano's pod group.
                    type: string
                  queue:
                    description: YuniKorn's or Volcano's queue.
                    type: string
                  resources:
                    description: What Volcano's pod group reserves, in place of the sum of its pods.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              deps:
                description: What the driver fetches before it starts.
                properties:
                  archives:
                    description: URLs of archives to unpack in each working directory.
                    items:
                      type: string
                    type: array
                  excludePackages:
                    description: Dependencies of those to leave out, as group:artifact.
                    items:
                      type: string
                    type: array
                  files:
                    description: URLs of files for each working directory.
                    items:
                      type: string
                    type: array
                  jars:
                    description: URLs of jars for the class path.
                    items:
                      type: string
                    type: array
                  packages:
                    description: Maven coordinates, as group:artifact:version.
                    items:
                      type: string
                    type: array
                  pyFiles:
                    description: URLs of .py, .zip and .egg files for Python's path.
                    items:
                      type: string
                    type: array
                  repositories:
                    description: More Maven repositories.
                    items:
                      type: string
                    type: array
                type: object
              driver:
                description: The driver's pod.
                properties:
                  affinity:
                    description: The pod's affinity.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  annotations:
                    additionalProperties:
                      type: string
                    description: The pod's annotations.
                    type: object
                  configMaps:
                    description: ConfigMaps to mount.
                    items:
                      properties:
                        name:
                          description: The object's name.
                          type: string
                        path:
                          description: Where to mount it.
                          type: string
                      required:
                      - name
                      - path
                      type: object
                    type: array
                  coreLimit:
                    description: The CPU limit.
                    type: string
                  coreRequest:
                    description: The CPU request, such as 500m.
                    type: string
                  cores:
                    description: >-
                      The cores that Spark uses, and the CPU request unless coreRequest is set. The
                      default is 1.
                    format: int32
                    minimum: 1.0
                    type: integer
                  dnsConfig:
                    description: The pod's DNS settings.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  env:
                    description: >-
                      Variables. They come after Spark's own, so they can refer to those and replace
                      them.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  envFrom:
                    description: ConfigMaps and Secrets to take variables from.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  envSecretKeyRefs:
                    description: "Variables from Secrets, each a name and a key. Deprecated: use env."
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  envVars:
                    additionalProperties:
                      type: string
                    description: "Variables. Deprecated: use env."
                    type: object
                  gpu:
                    description: GPUs for Spark's container.
                    properties:
                      name:
                        description: Such as nvidia.com/gpu.
                        type: string
                      quantity:
                        description: How many.
                        format: int64
                        type: integer
                    required:
                    - name
                    - quantity
                    type: object
                  hostAliases:
                    description: Lines for /etc/hosts.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  hostNetwork:
                    description: Uses the node's network.
                    type: boolean
                  image:
                    description: This role's image, in place of spec.image.
                    type: string
                  initContainers:
                    description: Containers that run first.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  javaOptions:
                    description: Extra options for the JVM.
                    type: string
                  kubernetesMaster:
                    description: The API server that the driver asks for executors, or local[*] for none.
                    type: string
                  labels:
                    additionalProperties:
                      type: string
                    description: The pod's labels, on top of the application's own.
                    type: object
                  lifecycle:
                    description: The hooks of Spark's container.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  memory:
                    description: The heap, such as 512m or 4g. The default is 1g.
                    type: string
                  memoryLimit:
                    description: The memory limit, if above the request.
                    type: string
                  memoryOverhead:
                    description: Memory beyond the heap, in MiB unless it has a unit.
                    type: string
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Labels that the node must have.
                    type: object
                  podName:
                    description: The pod's name. The default is the application's, then -driver.
                    type: string
                  podSecurityContext:
                    description: The pod's security context.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  ports:
                    description: More ports of Spark's container.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  priorityClassName:
                    description: The pod's priority class.
                    type: string
                  schedulerName:
                    description: The pod's scheduler, unless batchScheduler is set.
                    type: string
                  secrets:
                    description: Secrets to mount.
                    items:
                      properties:
                        name:
                          description: The object's name.
                          type: string
                        path:
                          description: Where to mount it.
                          type: string
                        secretType:
                          description: >-
                            Generic; GCPServiceAccount, for a key.json; or HadoopDelegationToken, for a
                            hadoop.token.
                          type: string
                      required:
                      - name
                      - path
                      type: object
                    type: array
                  securityContext:
                    description: The security context of Spark's container.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  serviceAccount:
                    description: The pod's service account. Executors default to the driver's.
                    type: string
                  serviceAnnotations:
                    additionalProperties:
                      type: string
                    description: Annotations of that Service.
                    type: object
                  serviceLabels:
                    additionalProperties:
                      type: string
                    description: Labels of the Service through which executors reach the driver.
                    type: object
                  shareProcessNamespace:
                    description: Lets the pod's containers see each other's processes.
                    type: boolean
                  sidecars:
                    description: More containers.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  template:
                    description: A pod template, on top of which the other fields apply.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  terminationGracePeriodSeconds:
                    description: How long the pod has to stop.
                    format: int64
                    minimum: 0.0
                    type: integer
                  tolerations:
                    description: The pod's tolerations.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  volumeMounts:
                    description: Mounts of spec.volumes. Spark spills to those named spark-local-dir-*.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              driverIngressOptions:
                description: More Services and Ingresses, for other ports of the driver.
                items:
                  properties:
                    ingressAnnotations:
                      additionalProperties:
                        type: string
                      description: The annotations of the Ingress, in place of the administrator's.
                      type: object
                    ingressTLS:
                      description: Its TLS settings, likewise.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    ingressURLFormat:
                      description: >-
                        The URL of the Ingress, whose host the administrator must allow. Without it
                        there is only a Service.
                      type: string
                    serviceAnnotations:
                      additionalProperties:
                        type: string
                      description: The Service's annotations.
                      type: object
                    serviceLabels:
                      additionalProperties:
                        type: string
                      description: The Service's labels.
                      type: object
                    servicePort:
                      description: The Service's port. For the UI, the default is 4040.
                      format: int32
                      maximum: 65535.0
                      minimum: 1.0
                      type: integer
                    servicePortName:
                      description: The name of that port.
                      type: string
                    serviceType:
                      description: ClusterIP; or NodePort or LoadBalancer, if the administrator allows it.
                      type: string
                  type: object
                type: array
              driverPodDisruptionBudget:
                description: Keeps drains from evicting the driver while it runs.
                type: boolean
              dynamicAllocation:
                description: Lets Spark vary the number of executors.
                properties:
                  enabled:
                    description: The other fields need this to be true.
                    type: boolean
                  initialExecutors:
                    description: How many to start with.
                    format: int32
                    minimum: 0.0
                    type: integer
                  maxExecutors:
                    description: The most.
                    format: int32
                    minimum: 0.0
                    type: integer
                  minExecutors:
                    description: The fewest.
                    format: int32
                    minimum: 0.0
                    type: integer
                  shuffleTrackingEnabled:
                    description: Keeps executors that hold shuffle data. The default is true.
                    type: boolean
                  shuffleTrackingTimeout:
                    description: For how many milliseconds.
                    format: int64
                    type: integer
                type: object
              executor:
                description: The executors' pods.
                properties:
                  affinity:
                    description: The pod's affinity.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  annotations:
                    additionalProperties:
                      type: string
                    description: The pod's annotations.
                    type: object
                  configMaps:
                    description: ConfigMaps to mount.
                    items:
                      properties:
                        name:
                          description: The object's name.
                          type: string
                        path:
                          description: Where to mount it.
                          type: string
                      required:
                      - name
                      - path
                      type: object
                    type: array
                  coreLimit:
                    description: The CPU limit.
                    type: string
                  coreRequest:
                    description: The CPU request, such as 500m.
                    type: string
                  cores:
                    description: >-
                      The cores that Spark uses, and the CPU request unless coreRequest is set. The
                      default is 1.
                    format: int32
                    minimum: 1.0
                    type: integer
                  deleteOnTermination:
                    description: Whether Spark deletes executors that have ended. The default is true.
                    type: boolean
                  dnsConfig:
                    description: The pod's DNS settings.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  env:
                    description: >-
                      Variables. They come after Spark's own, so they can refer to those and replace
                      them.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  envFrom:
                    description: ConfigMaps and Secrets to take variables from.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  envSecretKeyRefs:
                    description: "Variables from Secrets, each a name and a key. Deprecated: use env."
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  envVars:
                    additionalProperties:
                      type: string
                    description: "Variables. Deprecated: use env."
                    type: object
                  gpu:
                    description: GPUs for Spark's container.
                    properties:
                      name:
                        description: Such as nvidia.com/gpu.
                        type: string
                      quantity:
                        description: How many.
                        format: int64
                        type: integer
                    required:
                    - name
                    - quantity
                    type: object
                  hostAliases:
                    description: Lines for /etc/hosts.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  hostNetwork:
                    description: Uses the node's network.
                    type: boolean
                  image:
                    description: This role's image, in place of spec.image.
                    type: string
                  initContainers:
                    description: Containers that run first.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  instances:
                    description: How many executors. The default is 1, unless allocation is dynamic.
                    format: int32
                    minimum: 1.0
                    type: integer
                  javaOptions:
                    description: Extra options for the JVM.
                    type: string
                  labels:
                    additionalProperties:
                      type: string
                    description: The pod's labels, on top of the application's own.
                    type: object
                  lifecycle:
                    description: The hooks of Spark's container.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  memory:
                    description: The heap, such as 512m or 4g. The default is 1g.
                    type: string
                  memoryLimit:
                    description: The memory limit, if above the request.
                    type: string
                  memoryOverhead:
                    description: Memory beyond the heap, in MiB unless it has a unit.
                    type: string
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Labels that the node must have.
                    type: object
                  podSecurityContext:
                    description: The pod's security context.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  ports:
                    description: More ports of Spark's container.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  priorityClassName:
                    description: The pod's priority class.
                    type: string
                  schedulerName:
                    description: The pod's scheduler, unless batchScheduler is set.
                    type: string
                  secrets:
                    description: Secrets to mount.
                    items:
                      properties:
                        name:
                          description: The object's name.
                          type: string
                        path:
                          description: Where to mount it.
                          type: string
                        secretType:
                          description: >-
                            Generic; GCPServiceAccount, for a key.json; or HadoopDelegationToken, for a
                            hadoop.token.
                          type: string
                      required:
                      - name
                      - path
                      type: object
                    type: array
                  securityContext:
                    description: The security context of Spark's container.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  serviceAccount:
                    description: The pod's service account. Executors default to the driver's.
                    type: string
                  shareProcessNamespace:
                    description: Lets the pod's containers see each other's processes.
                    type: boolean
                  sidecars:
                    description: More containers.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  template:
                    description: A pod template, on top of which the other fields apply.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  terminationGracePeriodSeconds:
                    description: How long the pod has to stop.
                    format: int64
                    minimum: 0.0
                    type: integer
                  tolerations:
                    description: The pod's tolerations.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  volumeMounts:
                    description: Mounts of spec.volumes. Spark spills to those named spark-local-dir-*.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              failureRetries:
                description: "Has no effect: use restartPolicy.onFailureRetries."
                format: int32
                minimum: 0.0
                type: integer
              hadoopConf:
                additionalProperties:
                  type: string
                description: Hadoop's settings, without the prefix spark.hadoop.
                type: object
              hadoopConfigMap:
                description: A ConfigMap to mount as HADOOP_CONF_DIR.
                type: string
              image:
                description: The image of the driver and the executors.
                type: string
              imagePullPolicy:
                description: Always, IfNotPresent (the default) or Never.
                type: string
              imagePullSecrets:
                description: The names of Secrets for pulling images.
                items:
                  type: string
                type: array
              mainApplicationFile:
                description: "The jar or script: local:///path in the image, or a URL that the driver can fetch."
                type: string
              mainClass:
                description: The class to run. The default is the one that the jar names.
                type: string
              memoryOverheadFactor:
                description: >-
                  Memory beyond the heap, as a share of it. The default is 0.1, or 0.4 for Python
                  and R.
                type: string
              mode:
                description: Only cluster is supported.
                enum:
                - cluster
                - client
                type: string
              monitoring:
                description: Metrics through Prometheus' JMX exporter.
                properties:
                  exposeDriverMetrics:
                    description: Runs the exporter in the driver.
                    type: boolean
                  exposeExecutorMetrics:
                    description: Runs the exporter in each executor.
                    type: boolean
                  metricsProperties:
                    description: The text of Spark's metrics.properties.
                    type: string
                  metricsPropertiesFile:
                    description: Or the path of that file in the image.
                    type: string
                  prometheus:
                    description: The exporter. The other fields need this.
                    properties:
                      configFile:
                        description: Or the path of that file in the image.
                        type: string
                      configuration:
                        description: The text of the exporter's configuration.
                        type: string
                      jmxExporterJar:
                        description: The path of the exporter's jar in the image.
                        type: string
                      port:
                        description: The default is 8090.
                        format: int32
                        maximum: 49151.0
                        minimum: 1024.0
                        type: integer
                      portName:
                        description: The default is jmx-exporter.
                        type: string
                    required:
                    - jmxExporterJar
                    type: object
                type: object
              nodeSelector:
                additionalProperties:
                  type: string
                description: Node labels for every pod. A role's own nodeSelector wins.
                type: object
              proxyUser:
                description: The user to impersonate.
                type: string
              pythonVersion:
                description: Python's major version. Spark has only 3.
                enum:
                - "2"
                - "3"
                type: string
              restartPolicy:
                description: Whether and when to run again.
                properties:
                  onFailureRetries:
                    description: With OnFailure, how often to rerun a failed driver. The default is 0.
                    format: int32
                    minimum: 0.0
                    type: integer
                  onFailureRetryInterval:
                    description: >-
                      Seconds to wait, times the short attempts in a row, up to 5 minutes. The
                      default is 5.
                    format: int64
                    minimum: 1.0
                    type: integer
                  onSubmissionFailureRetries:
                    description: With OnFailure, how often to retry creating a driver.
                    format: int32
                    minimum: 0.0
                    type: integer
                  onSubmissionFailureRetryInterval:
                    description: Seconds to wait for that, likewise.
                    format: int64
                    minimum: 1.0
                    type: integer
                  type:
                    description: The default is Never.
                    enum:
                    - Never
                    - OnFailure
                    - Always
                    type: string
                type: object
              retryInterval:
                description: "Has no effect: use restartPolicy.onFailureRetryInterval."
                format: int64
                type: integer
              sparkConf:
                additionalProperties:
                  type: string
                description: Spark's settings. They cannot change the namespace, the master or credentials.
                type: object
              sparkConfigMap:
                description: A ConfigMap to mount as SPARK_CONF_DIR.
                type: string
              sparkUIOptions:
                description: The Service and Ingress of the driver's UI.
                properties:
                  ingressAnnotations:
                    additionalProperties:
                      type: string
                    description: The annotations of the Ingress, in place of the administrator's.
                    type: object
                  ingressTLS:
                    description: Its TLS settings, likewise.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  serviceAnnotations:
                    additionalProperties:
                      type: string
                    description: The Service's annotations.
                    type: object
                  serviceLabels:
                    additionalProperties:
                      type: string
                    description: The Service's labels.
                    type: object
                  servicePort:
                    description: The Service's port. For the UI, the default is 4040.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  servicePortName:
                    description: The name of that port.
                    type: string
                  serviceType:
                    description: ClusterIP; or NodePort or LoadBalancer, if the administrator allows it.
                    type: string
                type: object
              sparkVersion:
                description: >-
                  The image's Spark, such as 4.0.1. The driver is built as that version builds
                  it; without this, as 3.5 does.
                type: string
              suspend:
                description: Stops the job while true. It then starts afresh.
                type: boolean
              timeToLiveSeconds:
                description: Deletes the application this long after it has ended.
                format: int64
                type: integer
              type:
                description: The language. As with spark-submit, the main file's extension decides.
                enum:
                - Java
                - Scala
                - Python
                - R
                - ""
                type: string
              volumes:
                description: Volumes. A pod gets those that its containers mount.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
          status:
            description: What has become of it.
            properties:
              applicationState:
                description: Where the application is in its life.
                properties:
                  errorMessage:
                    description: Why it failed, or what it waits for.
                    nullable: true
                    type: string
                  state:
                    description: Absent until the first driver exists. COMPLETED and FAILED are final.
                    type: string
                type: object
              driverInfo:
                description: The driver and its UI.
                properties:
                  podName:
                    description: The driver pod, once it has been created.
                    nullable: true
                    type: string
                  webUIAddress:
                    description: That Service's cluster IP and port.
                    nullable: true
                    type: string
                  webUIIngressAddress:
                    description: That Ingress's URL.
                    nullable: true
                    type: string
                  webUIIngressName:
                    description: The UI's Ingress, if the administrator has set a URL format.
                    nullable: true
                    type: string
                  webUIPort:
                    description: That Service's port.
                    format: int32
                    nullable: true
                    type: integer
                  webUIServiceName:
                    description: The UI's Service, which goes when the attempt ends.
                    nullable: true
                    type: string
                type: object
              executionAttempts:
                description: Drivers created since the spec last changed.
                format: int32
                type: integer
              executorState:
                additionalProperties:
                  type: string
                description: "The current attempt's executors by pod name: at most 2,000 live and 500 ended ones."
                type: object
              lastSubmissionAttemptTime:
                description: When the current attempt began.
                format: date-time
                nullable: true
                type: string
              sparkApplicationId:
                description: Spark's id for the current attempt.
                nullable: true
                type: string
              submissionAttempts:
                description: Attempts to create a driver since the spec last changed.
                format: int32
                type: integer
              submissionID:
                description: >-
                  The current attempt. Its pods have it as the label
                  sparkoperator.k8s.io/submission-id.
                nullable: true
                type: string
              terminationTime:
                description: When the current attempt ended.
                format: date-time
                nullable: true
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    api-approved.kubernetes.io: https://github.com/kubeflow/spark-operator/pull/1298
    sparkwarden.io/installed: "true"
  name: scheduledsparkapplications.sparkoperator.k8s.io
spec:
  group: sparkoperator.k8s.io
  names:
    kind: ScheduledSparkApplication
    listKind: ScheduledSparkApplicationList
    plural: scheduledsparkapplications
    shortNames:
    - scheduledsparkapp
    singular: scheduledsparkapplication
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .spec.timeZone
      name: TimeZone
      type: string
    - jsonPath: .spec.suspend
      name: Suspend
      type: string
    - jsonPath: .status.lastRun
      name: Last Run
      type: date
    - jsonPath: .status.lastRunName
      name: Last Run Name
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: Creates a SparkApplication at each time of a schedule.
        properties:
          spec:
            description: What to run, and when.
            properties:
              concurrencyPolicy:
                description: "What a due time does while an earlier application is live: Allow (the default), Forbid or Replace."
                type: string
              failedRunHistoryLimit:
                description: How many FAILED applications to keep. The default is 1.
                format: int32
                minimum: 0.0
                type: integer
              schedule:
                description: "When to run: five cron fields, a descriptor such as @daily, or @every and a duration."
                type: string
              successfulRunHistoryLimit:
                description: How many COMPLETED applications to keep. The default is 1.
                format: int32
                minimum: 0.0
                type: integer
              suspend:
                description: Starts nothing while true. Live applications go on.
                type: boolean
              template:
                description: The spec of each SparkApplication.
                properties:
                  arguments:
                    description: >-
                      The application's arguments. Kubernetes fills in $(NAME) from the driver's
                      variables, and makes $ of $$.
                    items:
                      type: string
                    type: array
                  batchScheduler:
                    description: >-
                      The scheduler of every pod. yunikorn also gets task groups, and volcano and
                      scheduler-plugins a pod group.
                    type: string
                  batchSchedulerOptions:
                    description: Options for batchScheduler.
                    properties:
                      priorityClassName:
                        description: The priority class of Volcano's pod group.
                        type: string
                      queue:
                        description: YuniKorn's or Volcano's queue.
                        type: string
                      resources:
                        description: What Volcano's pod group reserves, in place of the sum of its pods.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  deps:
                    description: What the driver fetches before it starts.
                    properties:
                      archives:
                        description: URLs of archives to unpack in each working directory.
                        items:
                          type: string
                        type: array
                      excludePackages:
                        description: Dependencies of those to leave out, as group:artifact.
                        items:
                          type: string
                        type: array
                      files:
                        description: URLs of files for each working directory.
                        items:
                          type: string
                        type: array
                      jars:
                        description: URLs of jars for the class path.
                        items:
                          type: string
                        type: array
                      packages:
                        description: Maven coordinates, as group:artifact:version.
                        items:
                          type: string
                        type: array
                      pyFiles:
                        description: URLs of .py, .zip and .egg files for Python's path.
                        items:
                          type: string
                        type: array
                      repositories:
                        description: More Maven repositories.
                        items:
                          type: string
                        type: array
                    type: object
                  driver:
                    description: The driver's pod.
                    properties:
                      affinity:
                        description: The pod's affinity.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      annotations:
                        additionalProperties:
                          type: string
                        description: The pod's annotations.
                        type: object
                      configMaps:
                        description: ConfigMaps to mount.
                        items:
                          properties:
                            name:
                              description: The object's name.
                              type: string
                            path:
                              description: Where to mount it.
                              type: string
                          required:
                          - name
                          - path
                          type: object
                        type: array
                      coreLimit:
                        description: The CPU limit.
                        type: string
                      coreRequest:
                        description: The CPU request, such as 500m.
                        type: string
                      cores:
                        description: >-
                          The cores that Spark uses, and the CPU request unless coreRequest is set. The
                          default is 1.
                        format: int32
                        minimum: 1.0
                        type: integer
                      dnsConfig:
                        description: The pod's DNS settings.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      env:
                        description: >-
                          Variables. They come after Spark's own, so they can refer to those and replace
                          them.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      envFrom:
                        description: ConfigMaps and Secrets to take variables from.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      envSecretKeyRefs:
                        description: "Variables from Secrets, each a name and a key. Deprecated: use env."
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      envVars:
                        additionalProperties:
                          type: string
                        description: "Variables. Deprecated: use env."
                        type: object
                      gpu:
                        description: GPUs for Spark's container.
                        properties:
                          name:
                            description: Such as nvidia.com/gpu.
                            type: string
                          quantity:
                            description: How many.
                            format: int64
                            type: integer
                        required:
                        - name
                        - quantity
                        type: object
                      hostAliases:
                        description: Lines for /etc/hosts.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      hostNetwork:
                        description: Uses the node's network.
                        type: boolean
                      image:
                        description: This role's image, in place of spec.image.
                        type: string
                      initContainers:
                        description: Containers that run first.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      javaOptions:
                        description: Extra options for the JVM.
                        type: string
                      kubernetesMaster:
                        description: The API server that the driver asks for executors, or local[*] for none.
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        description: The pod's labels, on top of the application's own.
                        type: object
                      lifecycle:
                        description: The hooks of Spark's container.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      memory:
                        description: The heap, such as 512m or 4g. The default is 1g.
                        type: string
                      memoryLimit:
                        description: The memory limit, if above the request.
                        type: string
                      memoryOverhead:
                        description: Memory beyond the heap, in MiB unless it has a unit.
                        type: string
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: Labels that the node must have.
                        type: object
                      podName:
                        description: The pod's name. The default is the application's, then -driver.
                        type: string
                      podSecurityContext:
                        description: The pod's security context.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      ports:
                        description: More ports of Spark's container.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      priorityClassName:
                        description: The pod's priority class.
                        type: string
                      schedulerName:
                        description: The pod's scheduler, unless batchScheduler is set.
                        type: string
                      secrets:
                        description: Secrets to mount.
                        items:
                          properties:
                            name:
                              description: The object's name.
                              type: string
                            path:
                              description: Where to mount it.
                              type: string
                            secretType:
                              description: >-
                                Generic; GCPServiceAccount, for a key.json; or HadoopDelegationToken, for a
                                hadoop.token.
                              type: string
                          required:
                          - name
                          - path
                          type: object
                        type: array
                      securityContext:
                        description: The security context of Spark's container.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      serviceAccount:
                        description: The pod's service account. Executors default to the driver's.
                        type: string
                      serviceAnnotations:
                        additionalProperties:
                          type: string
                        description: Annotations of that Service.
                        type: object
                      serviceLabels:
                        additionalProperties:
                          type: string
                        description: Labels of the Service through which executors reach the driver.
                        type: object
                      shareProcessNamespace:
                        description: Lets the pod's containers see each other's processes.
                        type: boolean
                      sidecars:
                        description: More containers.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      template:
                        description: A pod template, on top of which the other fields apply.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      terminationGracePeriodSeconds:
                        description: How long the pod has to stop.
                        format: int64
                        minimum: 0.0
                        type: integer
                      tolerations:
                        description: The pod's tolerations.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      volumeMounts:
                        description: Mounts of spec.volumes. Spark spills to those named spark-local-dir-*.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                  driverIngressOptions:
                    description: More Services and Ingresses, for other ports of the driver.
                    items:
                      properties:
                        ingressAnnotations:
                          additionalProperties:
                            type: string
                          description: The annotations of the Ingress, in place of the administrator's.
                          type: object
                        ingressTLS:
                          description: Its TLS settings, likewise.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        ingressURLFormat:
                          description: >-
                            The URL of the Ingress, whose host the administrator must allow. Without it
                            there is only a Service.
                          type: string
                        serviceAnnotations:
                          additionalProperties:
                            type: string
                          description: The Service's annotations.
                          type: object
                        serviceLabels:
                          additionalProperties:
                            type: string
                          description: The Service's labels.
                          type: object
                        servicePort:
                          description: The Service's port. For the UI, the default is 4040.
                          format: int32
                          maximum: 65535.0
                          minimum: 1.0
                          type: integer
                        servicePortName:
                          description: The name of that port.
                          type: string
                        serviceType:
                          description: ClusterIP; or NodePort or LoadBalancer, if the administrator allows it.
                          type: string
                      type: object
                    type: array
                  driverPodDisruptionBudget:
                    description: Keeps drains from evicting the driver while it runs.
                    type: boolean
                  dynamicAllocation:
                    description: Lets Spark vary the number of executors.
                    properties:
                      enabled:
                        description: The other fields need this to be true.
                        type: boolean
                      initialExecutors:
                        description: How many to start with.
                        format: int32
                        minimum: 0.0
                        type: integer
                      maxExecutors:
                        description: The most.
                        format: int32
                        minimum: 0.0
                        type: integer
                      minExecutors:
                        description: The fewest.
                        format: int32
                        minimum: 0.0
                        type: integer
                      shuffleTrackingEnabled:
                        description: Keeps executors that hold shuffle data. The default is true.
                        type: boolean
                      shuffleTrackingTimeout:
                        description: For how many milliseconds.
                        format: int64
                        type: integer
                    type: object
                  executor:
                    description: The executors' pods.
                    properties:
                      affinity:
                        description: The pod's affinity.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      annotations:
                        additionalProperties:
                          type: string
                        description: The pod's annotations.
                        type: object
                      configMaps:
                        description: ConfigMaps to mount.
                        items:
                          properties:
                            name:
                              description: The object's name.
                              type: string
                            path:
                              description: Where to mount it.
                              type: string
                          required:
                          - name
                          - path
                          type: object
                        type: array
                      coreLimit:
                        description: The CPU limit.
                        type: string
                      coreRequest:
                        description: The CPU request, such as 500m.
                        type: string
                      cores:
                        description: >-
                          The cores that Spark uses, and the CPU request unless coreRequest is set. The
                          default is 1.
                        format: int32
                        minimum: 1.0
                        type: integer
                      deleteOnTermination:
                        description: Whether Spark deletes executors that have ended. The default is true.
                        type: boolean
                      dnsConfig:
                        description: The pod's DNS settings.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      env:
                        description: >-
                          Variables. They come after Spark's own, so they can refer to those and replace
                          them.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      envFrom:
                        description: ConfigMaps and Secrets to take variables from.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      envSecretKeyRefs:
                        description: "Variables from Secrets, each a name and a key. Deprecated: use env."
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      envVars:
                        additionalProperties:
                          type: string
                        description: "Variables. Deprecated: use env."
                        type: object
                      gpu:
                        description: GPUs for Spark's container.
                        properties:
                          name:
                            description: Such as nvidia.com/gpu.
                            type: string
                          quantity:
                            description: How many.
                            format: int64
                            type: integer
                        required:
                        - name
                        - quantity
                        type: object
                      hostAliases:
                        description: Lines for /etc/hosts.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      hostNetwork:
                        description: Uses the node's network.
                        type: boolean
                      image:
                        description: This role's image, in place of spec.image.
                        type: string
                      initContainers:
                        description: Containers that run first.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      instances:
                        description: How many executors. The default is 1, unless allocation is dynamic.
                        format: int32
                        minimum: 1.0
                        type: integer
                      javaOptions:
                        description: Extra options for the JVM.
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        description: The pod's labels, on top of the application's own.
                        type: object
                      lifecycle:
                        description: The hooks of Spark's container.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      memory:
                        description: The heap, such as 512m or 4g. The default is 1g.
                        type: string
                      memoryLimit:
                        description: The memory limit, if above the request.
                        type: string
                      memoryOverhead:
                        description: Memory beyond the heap, in MiB unless it has a unit.
                        type: string
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: Labels that the node must have.
                        type: object
                      podSecurityContext:
                        description: The pod's security context.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      ports:
                        description: More ports of Spark's container.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      priorityClassName:
                        description: The pod's priority class.
                        type: string
                      schedulerName:
                        description: The pod's scheduler, unless batchScheduler is set.
                        type: string
                      secrets:
                        description: Secrets to mount.
                        items:
                          properties:
                            name:
                              description: The object's name.
                              type: string
                            path:
                              description: Where to mount it.
                              type: string
                            secretType:
                              description: >-
                                Generic; GCPServiceAccount, for a key.json; or HadoopDelegationToken, for a
                                hadoop.token.
                              type: string
                          required:
                          - name
                          - path
                          type: object
                        type: array
                      securityContext:
                        description: The security context of Spark's container.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      serviceAccount:
                        description: The pod's service account. Executors default to the driver's.
                        type: string
                      shareProcessNamespace:
                        description: Lets the pod's containers see each other's processes.
                        type: boolean
                      sidecars:
                        description: More containers.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      template:
                        description: A pod template, on top of which the other fields apply.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      terminationGracePeriodSeconds:
                        description: How long the pod has to stop.
                        format: int64
                        minimum: 0.0
                        type: integer
                      tolerations:
                        description: The pod's tolerations.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      volumeMounts:
                        description: Mounts of spec.volumes. Spark spills to those named spark-local-dir-*.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                  failureRetries:
                    description: "Has no effect: use restartPolicy.onFailureRetries."
                    format: int32
                    minimum: 0.0
                    type: integer
                  hadoopConf:
                    additionalProperties:
                      type: string
                    description: Hadoop's settings, without the prefix spark.hadoop.
                    type: object
                  hadoopConfigMap:
                    description: A ConfigMap to mount as HADOOP_CONF_DIR.
                    type: string
                  image:
                    description: The image of the driver and the executors.
                    type: string
                  imagePullPolicy:
                    description: Always, IfNotPresent (the default) or Never.
                    type: string
                  imagePullSecrets:
                    description: The names of Secrets for pulling images.
                    items:
                      type: string
                    type: array
                  mainApplicationFile:
                    description: "The jar or script: local:///path in the image, or a URL that the driver can fetch."
                    type: string
                  mainClass:
                    description: The class to run. The default is the one that the jar names.
                    type: string
                  memoryOverheadFactor:
                    description: >-
                      Memory beyond the heap, as a share of it. The default is 0.1, or 0.4 for Python
                      and R.
                    type: string
                  mode:
                    description: Only cluster is supported.
                    enum:
                    - cluster
                    - client
                    type: string
                  monitoring:
                    description: Metrics through Prometheus' JMX exporter.
                    properties:
                      exposeDriverMetrics:
                        description: Runs the exporter in the driver.
                        type: boolean
                      exposeExecutorMetrics:
                        description: Runs the exporter in each executor.
                        type: boolean
                      metricsProperties:
                        description: The text of Spark's metrics.properties.
                        type: string
                      metricsPropertiesFile:
                        description: Or the path of that file in the image.
                        type: string
                      prometheus:
                        description: The exporter. The other fields need this.
                        properties:
                          configFile:
                            description: Or the path of that file in the image.
                            type: string
                          configuration:
                            description: The text of the exporter's configuration.
                            type: string
                          jmxExporterJar:
                            description: The path of the exporter's jar in the image.
                            type: string
                          port:
                            description: The default is 8090.
                            format: int32
                            maximum: 49151.0
                            minimum: 1024.0
                            type: integer
                          portName:
                            description: The default is jmx-exporter.
                            type: string
                        required:
                        - jmxExporterJar
                        type: object
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Node labels for every pod. A role's own nodeSelector wins.
                    type: object
                  proxyUser:
                    description: The user to impersonate.
                    type: string
                  pythonVersion:
                    description: Python's major version. Spark has only 3.
                    enum:
                    - "2"
                    - "3"
                    type: string
                  restartPolicy:
                    description: Whether and when to run again.
                    properties:
                      onFailureRetries:
                        description: With OnFailure, how often to rerun a failed driver. The default is 0.
                        format: int32
                        minimum: 0.0
                        type: integer
                      onFailureRetryInterval:
                        description: >-
                          Seconds to wait, times the short attempts in a row, up to 5 minutes. The
                          default is 5.
                        format: int64
                        minimum: 1.0
                        type: integer
                      onSubmissionFailureRetries:
                        description: With OnFailure, how often to retry creating a driver.
                        format: int32
                        minimum: 0.0
                        type: integer
                      onSubmissionFailureRetryInterval:
                        description: Seconds to wait for that, likewise.
                        format: int64
                        minimum: 1.0
                        type: integer
                      type:
                        description: The default is Never.
                        enum:
                        - Never
                        - OnFailure
                        - Always
                        type: string
                    type: object
                  retryInterval:
                    description: "Has no effect: use restartPolicy.onFailureRetryInterval."
                    format: int64
                    type: integer
                  sparkConf:
                    additionalProperties:
                      type: string
                    description: Spark's settings. They cannot change the namespace, the master or credentials.
                    type: object
                  sparkConfigMap:
                    description: A ConfigMap to mount as SPARK_CONF_DIR.
                    type: string
                  sparkUIOptions:
                    description: The Service and Ingress of the driver's UI.
                    properties:
                      ingressAnnotations:
                        additionalProperties:
                          type: string
                        description: The annotations of the Ingress, in place of the administrator's.
                        type: object
                      ingressTLS:
                        description: Its TLS settings, likewise.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      serviceAnnotations:
                        additionalProperties:
                          type: string
                        description: The Service's annotations.
                        type: object
                      serviceLabels:
                        additionalProperties:
                          type: string
                        description: The Service's labels.
                        type: object
                      servicePort:
                        description: The Service's port. For the UI, the default is 4040.
                        format: int32
                        maximum: 65535.0
                        minimum: 1.0
                        type: integer
                      servicePortName:
                        description: The name of that port.
                        type: string
                      serviceType:
                        description: ClusterIP; or NodePort or LoadBalancer, if the administrator allows it.
                        type: string
                    type: object
                  sparkVersion:
                    description: >-
                      The image's Spark, such as 4.0.1. The driver is built as that version builds
                      it; without this, as 3.5 does.
                    type: string
                  suspend:
                    description: Stops the job while true. It then starts afresh.
                    type: boolean
                  timeToLiveSeconds:
                    description: Deletes the application this long after it has ended.
                    format: int64
                    type: integer
                  type:
                    description: The language. As with spark-submit, the main file's extension decides.
                    enum:
                    - Java
                    - Scala
                    - Python
                    - R
                    - ""
                    type: string
                  volumes:
                    description: Volumes. A pod gets those that its containers mount.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              timeZone:
                description: The zone of the cron fields, such as Europe/Paris. The default is UTC.
                type: string
              timezone:
                description: "Refused, so that it is not dropped unseen: write timeZone."
                type: string
            required:
            - schedule
            - template
            type: object
          status:
            description: What has become of it.
            properties:
              lastRun:
                description: When the newest application was created.
                format: date-time
                nullable: true
                type: string
              lastRunName:
                description: The newest application.
                type: string
              nextRun:
                description: The next due time. It is in the past while that run waits.
                format: date-time
                nullable: true
                type: string
              pastFailedRunNames:
                description: The FAILED applications that are kept, newest first.
                items:
                  type: string
                type: array
              pastSuccessfulRunNames:
                description: The COMPLETED applications that are kept, newest first.
                items:
                  type: string
                type: array
              reason:
                description: >-
                  The schedule in force, and why its last due time started nothing. Or what is
                  wrong with the spec.
                type: string
              scheduleState:
                description: Scheduled or FailedValidation.
                nullable: true
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    api-approved.kubernetes.io: https://github.com/kubeflow/spark-operator/pull/1298
    sparkwarden.io/installed: "true"
  name: sparkconnects.sparkoperator.k8s.io
spec:
  group: sparkoperator.k8s.io
  names:
    kind: SparkConnect
    listKind: SparkConnectList
    plural: sparkconnects
    shortNames:
    - sparkconn
    singular: sparkconnect
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.state
      name: Status
      type: string
    - jsonPath: .status.server.podName
      name: PodName
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Spark Connect server, with a Service for its clients.
        properties:
          spec:
            description: What to run.
            properties:
              dynamicAllocation:
                description: Lets Spark vary the number of executors.
                properties:
                  enabled:
                    description: The other fields need this to be true.
                    type: boolean
                  initialExecutors:
                    description: How many to start with.
                    format: int32
                    minimum: 0.0
                    type: integer
                  maxExecutors:
                    description: The most.
                    format: int32
                    minimum: 0.0
                    type: integer
                  minExecutors:
                    description: The fewest.
                    format: int32
                    minimum: 0.0
                    type: integer
                  shuffleTrackingEnabled:
                    description: Keeps executors that hold shuffle data. The default is true.
                    type: boolean
                  shuffleTrackingTimeout:
                    description: For how many milliseconds.
                    format: int64
                    type: integer
                type: object
              executor:
                description: The executors' pods.
                properties:
                  cores:
                    description: The cores that Spark uses. For the server this sets no request.
                    format: int32
                    minimum: 1.0
                    type: integer
                  instances:
                    description: How many executors. Spark's default is 2.
                    format: int32
                    minimum: 0.0
                    type: integer
                  memory:
                    description: The heap, such as 512m or 4g. For the server this sets no request.
                    type: string
                  template:
                    description: A pod template. The server's resources and service account go here.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              hadoopConf:
                additionalProperties:
                  type: string
                description: Hadoop's settings, with or without the prefix spark.hadoop.
                type: object
              image:
                description: The image of the server and the executors, unless the role's template names one.
                type: string
              server:
                description: The server's pod and Service.
                properties:
                  cores:
                    description: The cores that Spark uses. For the server this sets no request.
                    format: int32
                    minimum: 1.0
                    type: integer
                  memory:
                    description: The heap, such as 512m or 4g. For the server this sets no request.
                    type: string
                  service:
                    description: A Service to start from. Its selector and ports are replaced.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  template:
                    description: A pod template. The server's resources and service account go here.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              sparkConf:
                additionalProperties:
                  type: string
                description: Spark's settings. They cannot change the namespace, the master or credentials.
                type: object
              sparkVersion:
                description: The image's Spark, such as 4.0.1. It becomes the server's spark-version label.
                type: string
            type: object
          status:
            description: What has become of it.
            properties:
              conditions:
                description: ServerPodReady, ServerPodUpToDate, ServerPodCreated and ServiceReady.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: Why, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  type: object
                type: array
              executors:
                additionalProperties:
                  format: int64
                  type: integer
                description: How many executor pods are pending, running, succeeded and failed.
                type: object
              lastUpdateTime:
                description: When this status last changed.
                format: date-time
                nullable: true
                type: string
              server:
                description: Where the server is.
                properties:
                  podIp:
                    description: That pod's address.
                    nullable: true
                    type: string
                  podName:
                    description: The server's pod.
                    nullable: true
                    type: string
                  serviceName:
                    description: The Service that clients connect to, on port 15002.
                    nullable: true
                    type: string
                type: object
              startTime:
                description: When it was first seen.
                format: date-time
                nullable: true
                type: string
              state:
                description: >-
                  Ready if clients can connect, Failed if no server can be created, and otherwise
                  NotReady.
                nullable: true
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}

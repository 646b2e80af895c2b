# TensorFlow Serving for the models that the pipeline pushes to runs/lgeseg on the volume.
apiVersion: v1
kind: ConfigMap
metadata:
  name: lgeseg-serving
data:
  # The server starts once any version has loaded. With one version, a broken one stops it for good.
  models.config: |
    model_config_list {
      config {
        name: "lgeseg"
        base_path: "/models/lgeseg"
        model_platform: "tensorflow"
        model_version_policy { latest { num_versions: 2 } }
      }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lgeseg-serving
spec:
  replicas: 1
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app: lgeseg-serving}
  template:
    metadata:
      labels: {app: lgeseg-serving}
    spec:
      terminationGracePeriodSeconds: 65
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: serving
          image: tensorflow/serving:2.20.0
          command: [tensorflow_model_server]
          args:
            - --port=8500
            - --rest_api_port=8501
            - --model_config_file=/config/models.config
            # Otherwise a mask comes as a list of integers, which is slow to decode.
            - --enable_serialization_as_tensor_content=true
            # These default to the node's size, not the pod's. Past the first, requests are shed.
            - --grpc_max_threads=12
            - --tensorflow_intra_op_parallelism=4
            - --tensorflow_inter_op_parallelism=2
          env:
            - {name: TF_ENABLE_ONEDNN_OPTS, value: "1"}
          ports:
            - {name: grpc, containerPort: 8500}
            - {name: rest, containerPort: 8501}
          startupProbe:
            httpGet: {path: /v1/models/lgeseg/metadata, port: rest}
            periodSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /v1/models/lgeseg/metadata, port: rest}
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: {port: grpc}
          # The server does not handle SIGTERM. This lets the requests in hand finish first.
          lifecycle:
            preStop:
              exec: {command: [sleep, "60"]}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "4", memory: 6Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # Only the pushed models: the server cannot read the scans.
            - {name: lgeseg, subPath: runs/lgeseg/serving, mountPath: /models/lgeseg, readOnly: true}
            - {name: config, mountPath: /config, readOnly: true}
      volumes:
        - name: config
          configMap: {name: lgeseg-serving}
        - name: lgeseg
          persistentVolumeClaim: {claimName: lgeseg, readOnly: true}
---
apiVersion: v1
kind: Service
metadata:
  name: lgeseg-serving
spec:
  selector: {app: lgeseg-serving}
  ports:
    - {name: grpc, port: 8500, targetPort: grpc}

# TensorFlow Serving for the models that the pipeline pushes to runs/lgeseg on the volume.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lgeseg-serving
spec:
  replicas: 1
  selector:
    matchLabels: {app: lgeseg-serving}
  template:
    metadata:
      labels: {app: lgeseg-serving}
    spec:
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
            - --model_name=lgeseg
            - --model_base_path=/models/lgeseg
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
      volumes:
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

# Holds the scans, the run folders and ML Metadata. Tasks mount it at /mnt/lgeseg.
# The storage must support file locks. ReadWriteOnce will do if the model server may share a node.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: lgeseg
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 50Gi

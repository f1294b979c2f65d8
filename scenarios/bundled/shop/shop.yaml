apiVersion: example.plimsoll.dev/v1
kind: Shop
metadata: {name: web}
spec: {tills: 2, sale: true}

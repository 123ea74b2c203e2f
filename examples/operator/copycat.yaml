apiVersion: example.com/v1
kind: Website
metadata: {name: copycat}
spec:
  image: nginx
  host: blog.default.example.com

<project xmlns="http://maven.apache.org/POM/4.0.0">
  <!-- Only names what Fabric8.java needs on its class path. Java runs that file without a build. -->
  <modelVersion>4.0.0</modelVersion>
  <groupId>kicksled</groupId>
  <artifactId>clients</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>io.fabric8</groupId>
      <artifactId>kubernetes-client</artifactId>
      <version>7.4.0</version>
    </dependency>
    <!-- fabric8 needs it for uploads. -->
    <dependency>
      <groupId>org.apache.commons</groupId>
      <artifactId>commons-compress</artifactId>
      <version>1.28.0</version>
    </dependency>
  </dependencies>
</project>

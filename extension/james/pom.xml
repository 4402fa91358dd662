<?xml version="1.0" encoding="UTF-8"?>
<!-- Reprieve's extension for Apache James 3.8. Build it with "make james-extension". -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>reprieve</groupId>
  <artifactId>reprieve-james</artifactId>
  <version>1</version>

  <properties>
    <james.version>3.8.1</james.version>
    <maven.compiler.release>11</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <!-- The same source gives the same jar. -->
    <project.build.outputTimestamp>2026-01-01T00:00:00Z</project.build.outputTimestamp>
  </properties>

  <!-- James provides everything, so the jar holds only its own classes. -->
  <dependencies>
    <dependency>
      <groupId>org.apache.james</groupId>
      <artifactId>apache-james-mailbox-cassandra</artifactId>
      <version>${james.version}</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>

  <build>
    <finalName>reprieve-james</finalName>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.13.0</version>
        <configuration>
          <!-- The lint. What is left out concerns James's jars, and comments on every member. -->
          <failOnWarning>true</failOnWarning>
          <compilerArgs>
            <arg>-proc:none</arg>
            <arg>-Xlint:all,-path,-classfile</arg>
            <arg>-Xdoclint:all,-missing</arg>
          </compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.4.1</version>
      </plugin>
    </plugins>
  </build>
</project>

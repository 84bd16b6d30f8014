title: Java (OpenJDK)
extensions: [.java]
on_request: true
compile:
  command:
    [java, "-Xmx{heap_mb}m", -Xss64m, -XX:+UseSerialGC, -XX:TieredStopAtLevel=1, -XX:-UsePerfData,
     -cp, /toolkit/runtime, Compile, "{file}", "{binary}"]
  reads: [.java]
  version: [java, --version]
# With the serial collector, and a small young generation, one array can take most of the heap.
program:
  [java, -ea, "-Xmx{heap_mb}m", -Xss64m, -XX:+UseSerialGC, -XX:NewRatio=5, "-XX:ActiveProcessorCount={cpus}",
   -XX:-UsePerfData, -jar, "{file}"]
stack:
  program:
    [java, -ea, "-Xmx{heap_mb}m", "-Xss{stack_kb}k", -XX:+UseSerialGC, -XX:NewRatio=5, "-XX:ActiveProcessorCount={cpus}",
     -XX:-UsePerfData, -jar, "{file}"]
heap: {reserve: 48M, share: 0.95}
out_of_memory: ["java.lang.OutOfMemoryError: Java heap space"]
min_memory: 64M
min_pids: 24
host:
  programs: {java: default-jdk-headless, javac: default-jdk-headless}
  paths: [/etc/java*, /etc/crypto-policies, conf]

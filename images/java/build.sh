#!/bin/sh
exec javac -d . Compile.java

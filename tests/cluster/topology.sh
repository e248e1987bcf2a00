#!/usr/bin/env bash
# Prints the hwloc XML of a made-up machine, such as: topology.sh 'pack:2 numa:4 core:16 pu:2' 1
#
# The first argument is in hwloc's synthetic syntax, and the second is the number of GPUs on each NUMA node, which
# also gets one NIC. As on many real machines, the GPUs' bus order is not the NUMA order: it is the reverse.
set -euo pipefail

lstopo-no-graphics --input "$1" --of xml | awk -v gpus="$2" '
    { print }
    /type="NUMANode"/ { in_numa = 1 }
    in_numa && /<\/object>|"NUMANode".*\/>/ {
        bus = 240 - 16 * numa
        printf "<object type=\"Bridge\" bridge_type=\"0-1\" depth=\"0\" bridge_pci=\"0000:[%02x-%02x]\">\n", bus, bus + 15
        for (i = 0; i < gpus; i++) {
            printf "<object type=\"PCIDev\" pci_busid=\"0000:%02x:00.0\" pci_type=\"0302 [10de:2335] [10de:0000] a1\"/>\n", bus + i
        }
        printf "<object type=\"PCIDev\" pci_busid=\"0000:%02x:00.0\" pci_type=\"0207 [15b3:1021] [15b3:0000] 00\">\n", bus + 15
        printf "<object type=\"OSDev\" name=\"mlx5_%d\" osdev_type=\"3\"/>\n</object>\n</object>\n", numa++
        in_numa = 0
    }'

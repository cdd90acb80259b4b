#!/bin/bash
# Runs a command in CANN's environment. Usage: with-cann.sh COMMAND [ARGUMENT]...
command=("$@")
set --  # A sourced script would take the command for its own arguments.
for folder in "${ASCEND_HOME_PATH:-}" /usr/local/Ascend/ascend-toolkit /usr/local/Ascend/cann; do
    if [[ -n $folder && -f $folder/set_env.sh ]]; then
        source "$folder/set_env.sh"
        break
    fi
done
exec "${command[@]}"

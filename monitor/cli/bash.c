#include "monitor/cli/commands.h"
#include "monitor/cli/manual.h"
#include "monitor/records/record.h"

#include <stdio.h>

/* The tables give `options`, as words NAME:PLACEHOLDER, and `operands`. The placeholder says what can be offered. */
static const char tail[] = "    esac\n"
                           "    local wanted=$operands option words=() before=\n"
                           "    [[ $current == = ]] && previous=${COMP_WORDS[COMP_CWORD - 1]} current=\n"
                           "    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
                           "    [[ $current == -* ]] && wanted=-\n"
                           "    for option in \"${options[@]}\"; do\n"
                           "        [[ $previous == \"--${option%%:*}\" && ${option#*:} ]] && wanted=${option#*:}\n"
                           "        words+=(\"--${option%%:*}\")\n"
                           "    done\n"
                           "    case $wanted in\n"
                           "    -) ;;\n"
                           "    TYPE,*)\n"
                           "        words=(all \"${types[@]}\")\n"
                           "        [[ $current == *,* ]] && before=${current%,*}, current=${current##*,}\n"
                           "        ;;\n"
                           "    *FILE* | *PATH* | *DIR* | *STORE* | *TRACE* | *COMMAND* | *URL...*)\n"
                           "        compopt -o default 2>/dev/null\n"
                           "        words=()\n"
                           "        ;;\n"
                           "    [[:lower:]]*'|'*) IFS='|' read -ra words <<<\"$wanted\" ;;\n"
                           "    *) words=() ;;\n"
                           "    esac\n"
                           "    mapfile -t COMPREPLY < <(compgen -P \"$before\" -W \"${words[*]}\" -- \"$current\")\n"
                           "}\n"
                           "complete -F _gapwatch gapwatch\n";

static void print_case(const struct gw_command *command)
{
    printf("    %s)\n        operands='%s'\n        options=(\n", command->name, command->operands);
    GW_EACH_OPTION (option, gw_owners)
        if (option->commands & command->bit)
            printf("            '%s:%s'\n", option->name, option->value);
    puts("        )\n        ;;");
}

void gw_manual_print_bash(void)
{
    fputs("# shellcheck shell=bash\n"
          "# Made by \"gapwatch generate bash\".\n"
          "_gapwatch() {\n"
          "    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} operands='' options=()\n"
#define X(id, name) " " name
          "    local types=(" GW_RECORD_TYPES(X) " )\n"
#undef X
                                                 "    if ((COMP_CWORD == 1)); then\n"
                                                 "        mapfile -t COMPREPLY < <(compgen -W '",
          stdout);
    for (const struct gw_command *command = gw_commands; command->name; command++)
        printf("%s ", command->name);
    puts("--help --version' -- \"$current\")\n"
         "        return\n"
         "    fi\n"
         "    case ${COMP_WORDS[1]} in");
    for (const struct gw_command *command = gw_commands; command->name; command++)
        print_case(command);
    fputs(tail, stdout);
}

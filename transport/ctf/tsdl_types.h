/* The part of TSDL's grammar that declares types. Errors are left in the lexer. */
#pragma once

#include "transport/ctf/schema.h"
#include "transport/ctf/tsdl_lexer.h"

struct gw_tsdl {
    struct gw_lexer lexer;
    struct gw_schema *schema;
    unsigned depth;
};

/* A type specifier with no declarator after it. NULL on error. */
const struct gw_type *gw_tsdl_type(struct gw_tsdl *tsdl);

/* Takes a whole `typealias` or `typedef` statement if one comes next. */
bool gw_tsdl_accept_alias(struct gw_tsdl *tsdl);

enum gw_byte_order gw_tsdl_byte_order(struct gw_tsdl *tsdl);
void gw_tsdl_skip_value(struct gw_tsdl *tsdl);

/* What this CPU can do. */
#pragma once

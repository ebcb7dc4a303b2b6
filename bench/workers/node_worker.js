'use strict';

require('../../client/node').serve({ warm: (args) => args });
